// Fills one row of a pass from its source. Rows are kept a channel to a plane, which vectorises.
#pragma once

#include "kernels/cpu/vectors.h"

namespace daliforge_ops::cpu {

// Three planes of `width` values, one after the other.
template <class T>
struct Planes {
  T *data;
  int width;

  OPS_INLINE T *operator[](int channel) const { return data + channel * width; }
};

using Row = Planes<uint8_t>;

OPS_INLINE void SplitChannels(const uint8_t *__restrict pixels, int width, uint8_t *__restrict r,
                              uint8_t *__restrict g, uint8_t *__restrict b) {
  for (ptrdiff_t x = 0; x < width; x++) {
    r[x] = pixels[3 * x];
    g[x] = pixels[3 * x + 1];
    b[x] = pixels[3 * x + 2];
  }
}

OPS_INLINE void Reverse(const uint8_t *__restrict from, int count, uint8_t *__restrict to) {
  for (ptrdiff_t i = 0; i < count; i++) to[i] = from[count - 1 - i];
}

// `spare` has room for a row.
OPS_INLINE void LoadRow(const Image &source, int y, Row row, uint8_t *spare) {
  const int width = source.width;
  if (source.pixel_stride == -kChannels && source.channel_stride == 1) {
    // Reversing a row's bytes mirrors it, and turns RGB into BGR.
    Reverse(source.At(width - 1, y), width * kChannels, spare);
    SplitChannels(spare, width, row[2], row[1], row[0]);
  } else {
    SplitChannels(DenseRow(source, y, spare), width, row[0], row[1], row[2]);
  }
}

OPS_INLINE void SharpenPlane(const uint8_t *__restrict above, const uint8_t *__restrict middle,
                             const uint8_t *__restrict below, int width, float factor,
                             uint8_t *__restrict out) {
  for (ptrdiff_t x = 1; x < width - 1; x++) {
    const auto column = [&](ptrdiff_t at) { return above[at] + middle[at] + below[at]; };
    out[x] = Sharpen(middle[x], column(x - 1) + column(x) + column(x + 1), factor);
  }
}

// The border stays as it is. Rows must come in order: `recent` keeps the last three.
OPS_INLINE void SharpenRow(const Pass &pass, int y, Row row, uint8_t *recent, uint8_t *spare) {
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

template <class Kind>
OPS_INLINE IntLanes WarpPixel(const Image &source, Place x, Place y) {
  const auto real = [](IntLanes lanes) { return __builtin_convertvector(lanes, RealLanes); };
  const auto sample = [&](auto tap) {
    const RealLanes value = SampleWarp<Kind::filter, Kind::axes>(tap, real, x.fraction, y.fraction);
    return __builtin_convertvector(value, IntLanes);
  };
  const auto row_at = [&](int j) { return Clamp(y.index + j, 0, source.height - 1); };
  // With a pixel to spare on both sides, the fourth byte of a tap lies within the row.
  if (x.index >= 2 && x.index + 3 < source.width && source.channel_stride == 1 &&
      (source.pixel_stride == kChannels || source.pixel_stride == -kChannels)) {
    return sample([&](int i, int j) { return SpreadAt(source.At(x.index + i, row_at(j))); });
  }
  return sample([&](int i, int j) {
    return Spread(source.Packed(Clamp(x.index + i, 0, source.width - 1), row_at(j)));
  });
}

template <class Kind>
OPS_INLINE void WarpRow(const Pass &pass, int y, Row row) {
  const Image source = pass.source;
  const Affine affine = pass.affine;
  const IntLanes fill = Spread(pass.fill), top = {255, 255, 255, 255};
  for (int x = 0; x < source.width; x++) {
    IntLanes pixel = fill;
    Place across, down;
    if (Locate<Kind::axes>(affine, {source.height, source.width}, x, y, across, down)) {
      pixel = WarpPixel<Kind>(source, across, down);
      pixel &= pixel > 0;
      pixel = pixel > top ? top : pixel;
    }
    for (int c = 0; c < kChannels; c++) row[c][x] = pixel[c];
  }
}

}  // namespace daliforge_ops::cpu
