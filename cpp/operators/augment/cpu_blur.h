// The three box sweeps of one axis of a blur. Pixels beyond the border repeat it.
#pragma once

#include <vector>

#include "augment/pixels/pass.h"
#include "common/vectors.h"

namespace daliforge_ops::cpu {

class Blur {
 public:
  explicit Blur(const Pass &pass)
      : pass_(pass),
        length_(pass.source.width * kChannels),
        margin_((pass.box.radius + 1) * kChannels),
        line_(length_ + 2 * margin_),
        sums_(length_) {}

  void Run() { pass_.sampler == Sampler::kBlurRows ? BlurRows() : BlurColumns(); }

 private:
  // `neighbour(k)` is the whole row as seen k pixels along the axis.
  template <class Neighbour>
  void Average(Neighbour neighbour, uint8_t *__restrict out) {
    const BoxFilter box = pass_.box;
    const int length = length_;
    uint32_t *__restrict sums = sums_.data();
    std::memset(sums, 0, length * sizeof *sums);
    for (int k = -box.radius; k <= box.radius; k++) {
      const uint8_t *values = neighbour(k);
      for (int i = 0; i < length; i++) sums[i] += values[i];
    }
    const uint8_t *before = neighbour(-box.radius - 1), *after = neighbour(box.radius + 1);
    for (int i = 0; i < length; i++) out[i] = box.Average(sums[i], before[i] + after[i]);
  }

  void BlurRows() {
    uint8_t *line = line_.data() + margin_;
    for (int y = 0; y < pass_.source.height; y++) {
      uint8_t *out = pass_.target + y * length_;
      CopyRow(pass_.source, y, out);
      for (int sweep = 0; sweep < kBlurSweeps; sweep++) {
        std::memcpy(line, out, length_);
        for (int i = 0; i < margin_; i++) {
          line[i - margin_] = out[i % kChannels];
          line[length_ + i] = out[length_ - kChannels + i % kChannels];
        }
        Average([&](int k) { return line + k * kChannels; }, out);
      }
    }
  }

  // The source is the rows' result, so it is dense.
  void BlurColumns() {
    const int height = pass_.source.height;
    const uint8_t *from = pass_.source.data;
    for (int sweep = 0; sweep < kBlurSweeps; sweep++) {
      uint8_t *to = sweep % 2 ? pass_.spare : pass_.target;
      for (int y = 0; y < height; y++) {
        Average([&](int k) { return from + Clamp(y + k, 0, height - 1) * length_; },
                to + y * length_);
      }
      from = to;
    }
  }

  const Pass &pass_;
  const int length_, margin_;
  std::vector<uint8_t> line_;
  std::vector<uint32_t> sums_;
};

}  // namespace daliforge_ops::cpu
