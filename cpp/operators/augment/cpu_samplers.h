// Fills one row of a pass from its source. Rows are kept a channel to a plane, which vectorises.
#pragma once

#include <cstdlib>

#include "augment/pixels/pass.h"
#include "common/vectors.h"

namespace daliforge_ops::cpu {

// Three planes of `width` values, one after the other.
template <class T>
struct Planes {
  T *data;
  int width;

  DALIFORGE_INLINE T *operator[](int channel) const { return data + channel * width; }
};

using Row = Planes<uint8_t>;

DALIFORGE_INLINE void SplitChannels(const uint8_t *__restrict pixels, int width,
                                    uint8_t *__restrict r, uint8_t *__restrict g,
                                    uint8_t *__restrict b) {
  for (ptrdiff_t x = 0; x < width; x++) {
    r[x] = pixels[3 * x];
    g[x] = pixels[3 * x + 1];
    b[x] = pixels[3 * x + 2];
  }
}

DALIFORGE_INLINE void Reverse(const uint8_t *__restrict from, int count, uint8_t *__restrict to) {
  for (ptrdiff_t i = 0; i < count; i++) to[i] = from[count - 1 - i];
}

// `spare` has room for a row.
DALIFORGE_INLINE void LoadRow(const Image &source, int y, Row row, uint8_t *spare) {
  const int width = source.width;
  if (source.pixel_stride == -kChannels && source.channel_stride == 1) {
    // Reversing a row's bytes mirrors it, and turns RGB into BGR.
    Reverse(source.At(width - 1, y), width * kChannels, spare);
    SplitChannels(spare, width, row[2], row[1], row[0]);
  } else {
    SplitChannels(DenseRow(source, y, spare), width, row[0], row[1], row[2]);
  }
}

DALIFORGE_INLINE void SharpenPlane(const uint8_t *__restrict above,
                                   const uint8_t *__restrict middle,
                                   const uint8_t *__restrict below, int width, float factor,
                                   uint8_t *__restrict out) {
  for (ptrdiff_t x = 1; x < width - 1; x++) {
    const auto column = [&](ptrdiff_t at) { return above[at] + middle[at] + below[at]; };
    out[x] = Sharpen(middle[x], column(x - 1) + column(x) + column(x + 1), factor);
  }
}

// The border stays as it is. Rows must come in order: `recent` keeps the last three.
DALIFORGE_INLINE void SharpenRow(const Pass &pass, int y, Row row, uint8_t *recent,
                                 uint8_t *spare) {
  const int width = row.width, height = pass.source.height;
  const auto source = [&](int at) { return Row{recent + at % 3 * kChannels * width, width}; };
  for (int at = y ? y + 1 : 0; at < Min(y + 2, height); at++) {
    LoadRow(pass.source, at, source(at), spare);
  }
  std::memcpy(row.data, source(y).data, kChannels * width);
  if (y == 0 || y == height - 1) return;
  for (int c = 0; c < kChannels; c++) {
    SharpenPlane(source(y - 1)[c], source(y)[c], source(y + 1)[c], width, pass.factor, row[c]);
  }
}

template <class Kind, class Tap>
DALIFORGE_INLINE IntLanes WarpPixel(Tap tap, Place x, Place y) {
  const auto real = [](IntLanes lanes)
                        ALWAYS_INLINED { return __builtin_convertvector(lanes, RealLanes); };
  const RealLanes value = SampleWarp<Kind::filter, Kind::axes>(tap, real, x.fraction, y.fraction);
  const IntLanes levels = __builtin_convertvector(value, IntLanes), top = IntLanes{} + 255;
  if (Kind::filter != Filter::kBicubic) return levels;
  return (levels > top ? top : levels) & (levels > 0);
}

template <class Kind>
DALIFORGE_INLINE void WarpRow(const Pass &pass, int y, Row row) {
  const Image source = pass.source;
  const Affine affine = pass.affine;
  const IntLanes fill = Spread(pass.fill);
  // Where no tap needs clamping, and a pixel to spare on both sides holds any tap's fourth byte.
  const bool dense = source.channel_stride == 1 && std::abs(source.pixel_stride) == kChannels;
  const Box inner = dense ? Box{1, 2, source.height - 2, source.width - 3} : Box{};
  double centre = 0.5;
  for (int x = 0; x < source.width; x++, centre++) {
    Place across{x, 0}, down{y, 0};
    const auto inner_tap = [&](ptrdiff_t i, ptrdiff_t j) {
      const uint8_t *origin = source.At(across.index, down.index);
      return SpreadAt(origin + i * source.pixel_stride + j * source.row_stride);
    };
    const auto clamped_tap = [&](int i, int j) {
      return Spread(source.Packed(Clamp(across.index + i, 0, source.width - 1),
                                  Clamp(down.index + j, 0, source.height - 1)));
    };
    IntLanes pixel = fill;
    if (Locate<Kind::axes>(affine, source.height, source.width, centre, y + 0.5, across, down)) {
      pixel = __builtin_expect(inner.Contains(across.index, down.index), true)
                  ? WarpPixel<Kind>(inner_tap, across, down)
                  : WarpPixel<Kind>(clamped_tap, across, down);
    }
    for (int c = 0; c < kChannels; c++) row[c][x] = pixel[c];
  }
}

}  // namespace daliforge_ops::cpu
