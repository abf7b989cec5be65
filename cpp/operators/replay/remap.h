// Gives each pixel of a target from some place in a source, and through a table if there is one.
// That is padding, a nearest or affine warp, a lookup of levels, and the conversion to a tensor.
#pragma once

#include <daliforge/gpu_api.h>

#include "augment/pixels/spatial.h"
#include "augment/pixels/table.h"

namespace daliforge_ops {

struct Remap {
  enum class From : uint8_t { kSamePlace, kIndices, kAffine };

  Image source;
  uint8_t *target;
  const void *table;  // null, or kLevels values for each channel
  Size size;
  const int *columns, *rows;  // kIndices: those of the source, or -1 for the fill colour
  Affine affine;
  uint32_t fill;
  From from = From::kSamePlace;
  Filter filter;
  uint8_t channels = kChannels, value_bytes = 1;
  bool planar;

  DALIFORGE_INLINE void Write(int x, int y) const {
    const uint32_t pixel = Read(x, y);
    const int place = y * size.width + x;
    if (value_bytes == 1) return Store<uint8_t>(pixel, place);
    if (value_bytes == 2) return Store<uint16_t>(pixel, place);
    value_bytes == 4 ? Store<uint32_t>(pixel, place) : Store<uint64_t>(pixel, place);
  }

 private:
  DALIFORGE_INLINE uint32_t Read(int x, int y) const {
    if (from == From::kSamePlace) return source.Packed(x, y);
    if (from == From::kIndices) {
      return columns[x] < 0 || rows[y] < 0 ? fill : source.Packed(columns[x], rows[y]);
    }
    Place across, down;
    if (!Locate<Axes::kBoth>(affine, source.height, source.width, x + 0.5, y + 0.5, across, down)) {
      return fill;
    }
    if (filter == Filter::kNearest) return Warped<Filter::kNearest>(across, down);
    return filter == Filter::kBilinear ? Warped<Filter::kBilinear>(across, down)
                                       : Warped<Filter::kBicubic>(across, down);
  }

  template <Filter kFilter>
  DALIFORGE_INLINE uint32_t Warped(Place across, Place down) const {
    uint32_t pixel = 0;
    for (int c = 0; c < kChannels; c++) {
      const auto tap = [&](int i, int j) -> int {
        return source.At(Clamp(across.index + i, 0, source.width - 1),
                         Clamp(down.index + j, 0, source.height - 1))[c * source.channel_stride];
      };
      const auto real = [](int level) { return static_cast<double>(level); };
      const double value =
          SampleWarp<kFilter, Axes::kBoth>(tap, real, across.fraction, down.fraction);
      pixel |= Clamp(static_cast<int>(value), 0, 255) << 8 * c;
    }
    return pixel;
  }

  template <class Value>
  DALIFORGE_INLINE void Store(uint32_t pixel, int place) const {
    for (int c = 0; c < channels; c++, pixel >>= 8) {
      const int at = planar ? c * size.height * size.width + place : place * channels + c;
      reinterpret_cast<Value *>(target)[at] =
          table ? static_cast<const Value *>(table)[c * kLevels + (pixel & 255)] : pixel & 255;
    }
  }
};

namespace gpu {
void LaunchRemaps(const Remap *remaps, int count, int most_pixels, daliforge::GpuStream stream);
}

}  // namespace daliforge_ops
