#include <vector>

#include "common/vectors.h"
#include "resize/run.h"

namespace daliforge_ops::cpu {
namespace {

// `line` has room for a source row and four pixels more, which meet only weights of zero.
DALIFORGE_INLINE void SweepAcross(const Sweep sweep, uint8_t *line) {
  for (int y = 0; y < sweep.source.height; y++) {
    CopyRow(sweep.source, y, line);
    uint8_t *out = sweep.target + y * sweep.target_stride;
    for (int x = 0; x < sweep.axis.count; x++, out += kChannels) {
      const Span span = sweep.spans[x];
      const int *weights = sweep.weights + x * sweep.weight_pitch;
      IntLanes sum = IntLanes{} + kWeightedZero;
      for (int i = 0; i < span.count; i += 2) {
        const uint8_t *pixel = line + (span.first + i) * kChannels;
        sum += SpreadAt(pixel) * weights[i] + SpreadAt(pixel + kChannels) * weights[i + 1];
      }
      for (int c = 0; c < kChannels; c++) out[c] = WeightedLevel(sum[c]);
    }
  }
}

DALIFORGE_INLINE void SweepDown(const Sweep sweep, uint8_t *line, int *__restrict sums) {
  const int length = sweep.source.width * kChannels;
  for (int y = 0; y < sweep.axis.count; y++) {
    const Span span = sweep.spans[y];
    for (int i = 0; i < length; i++) sums[i] = kWeightedZero;
    for (int k = 0; k < span.count; k++) {
      const uint8_t *__restrict row = DenseRow(sweep.source, span.first + k, line);
      const int weight = sweep.weights[y * sweep.weight_pitch + k];
      for (int i = 0; i < length; i++) sums[i] += row[i] * weight;
    }
    uint8_t *__restrict out = sweep.target + y * sweep.target_stride;
    for (int i = 0; i < length; i++) out[i] = WeightedLevel(sums[i]);
  }
}

}  // namespace

void RunSweep(const Sweep &sweep) {
  for (int i = 0; i < sweep.axis.count; i++) sweep.Prepare(i);
  std::vector<uint8_t> line((sweep.source.width + 4) * kChannels);
  std::vector<int> sums(sweep.horizontal ? 0 : sweep.source.width * kChannels);
  Vectorised([&] {
    sweep.horizontal ? SweepAcross(sweep, line.data()) : SweepDown(sweep, line.data(), sums.data());
  });
}

}  // namespace daliforge_ops::cpu
