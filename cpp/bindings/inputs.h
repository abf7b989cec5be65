// Turns what daliforge_ops._arrays passes into the kernels' types.
#pragma once

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <cstdlib>
#include <string>
#include <vector>

#include "kernels/jobs/batch.h"

namespace daliforge_ops {

namespace py = pybind11;

using Integers = std::vector<int64_t>;

class DictArguments final : public Arguments {
 public:
  explicit DictArguments(const py::dict &values) : values_(values) {}

  float Float(const char *name) const override { return values_[name].cast<float>(); }
  int64_t Int(const char *name) const override { return values_[name].cast<int64_t>(); }
  std::string Text(const char *name) const override { return values_[name].cast<std::string>(); }
  std::vector<float> Floats(const char *name) const override {
    return values_[name].cast<std::vector<float>>();
  }
  Integers Ints(const char *name) const override { return values_[name].cast<Integers>(); }

 private:
  const py::dict &values_;
};

// The fields of daliforge_ops._arrays.batch.Block: samples of one shape, strides in bytes.
struct Block {
  int64_t address;
  int64_t samples, frames, height, width, channels;
  int64_t sample_stride, frame_stride, row_stride, pixel_stride, channel_stride;
  int64_t output, output_stride;

  Image FirstImage() const {
    const Size size = CheckedImageSize(height, width, channels);
    // A dimension of one may have any stride at all.
    const int64_t row = height > 1 ? row_stride : 0, pixel = width > 1 ? pixel_stride : kChannels;
    const double extent = 1.0 * std::abs(row) * height + 1.0 * std::abs(pixel) * width +
                          1.0 * std::abs(channel_stride) * channels;
    if (extent >= 0x1p31) Refuse("an image's strides span over 2 GiB: pass a contiguous copy");
    return {reinterpret_cast<const uint8_t *>(address),
            size.height,
            size.width,
            static_cast<int>(row),
            static_cast<int>(pixel),
            static_cast<int>(channel_stride)};
  }
};

inline std::vector<Clip> ClipsOf(const py::list &blocks) {
  std::vector<Clip> clips;
  for (const py::handle item : blocks) {
    const auto v = item.cast<Integers>();
    if (v.size() != sizeof(Block) / sizeof(int64_t)) Refuse("a block has 13 fields");
    const Block block{v[0], v[1], v[2], v[3],  v[4],  v[5], v[6],
                      v[7], v[8], v[9], v[10], v[11], v[12]};
    Clip clip{block.FirstImage(), block.frames, block.frame_stride,
              reinterpret_cast<uint8_t *>(block.output)};
    for (int64_t i = 0; i < block.samples; i++) {
      clips.push_back(clip);
      clip.first.data += block.sample_stride;
      clip.output += block.output_stride;
    }
  }
  return clips;
}

inline void RequireOneEach(const char *name, size_t given, size_t samples) {
  if (given != samples)
    Refuse("%s needs one entry for each of %zu images, not %zu", name, samples, given);
}

inline Batch BatchOf(const py::list &blocks, int64_t seed, Integers keys) {
  Batch batch{ClipsOf(blocks), seed, std::move(keys)};
  RequireOneEach("key", batch.keys.size(), batch.clips.size());
  return batch;
}

// `steps` holds (name, number or None) pairs.
inline AugmentDraw DrawOf(const py::handle steps, Filter filter) {
  AugmentDraw draw;
  for (const py::handle item : steps) {
    const auto step = item.cast<py::tuple>();
    const auto value = step[1].is_none() ? std::optional<double>() : step[1].cast<double>();
    draw.steps.push_back(NamedStep(step[0].cast<std::string>(), value, filter));
  }
  return draw;
}

}  // namespace daliforge_ops
