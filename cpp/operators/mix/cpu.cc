#include <vector>

#include "common/vectors.h"
#include "mix/run.h"

namespace daliforge_ops::cpu {
namespace {

DALIFORGE_INLINE void MixRow(const MixItem &item, int y, uint8_t *line) {
  const MixDraw draw = item.draw;
  const int length = item.own.width * kChannels;
  uint8_t *__restrict out = item.target + y * length;
  CopyRow(item.own, y, out);
  const uint8_t *__restrict partner = DenseRow(item.partner, y, line);
  if (!draw.cut) {
    for (int i = 0; i < length; i++) out[i] = MixLevel(out[i], partner[i], draw.lambda);
  } else if (y >= draw.box.top && y < draw.box.bottom) {
    const int start = draw.box.left * kChannels;
    std::memcpy(out + start, partner + start, draw.box.right * kChannels - start);
  }
}

}  // namespace

void RunMix(const MixItem &item, const Smoothing &smoothing) {
  std::vector<uint8_t> line(item.own.width * kChannels);
  Vectorised([&] {
    for (int y = 0; y < item.own.height; y++) MixRow(item, y, line.data());
  });
  if (!item.soft_labels) return;
  for (int i = 0; i < smoothing.classes; i++) item.soft_labels[i] = item.SoftLabel(smoothing, i);
}

}  // namespace daliforge_ops::cpu
