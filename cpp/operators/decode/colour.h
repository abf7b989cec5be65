// Upsamples the components and converts them to RGB, with libjpeg's rounding.
#pragma once

#include "decode/blocks.h"

namespace daliforge_ops::jpeg {

// The sample that lies next nearest to a pixel, along an axis with two pixels to a sample.
DALIFORGE_INLINE int FartherSample(int pixel, int samples) {
  return Clamp(pixel / 2 + (pixel & 1 ? 1 : -1), 0, samples - 1);
}

// One component at four pixels, from column `left` of row `y`. Those beside the crop get any
// value. Smoothing weighs the nearer sample 3, and the farther 1.
DALIFORGE_INLINE void Upsample(const Plane &plane, Crop crop, int left, int y, int (&levels)[4]) {
  const int pitch = 8 * plane.across, width = plane.width;
  const int origin = 8 * (plane.top * pitch + plane.left);
  const auto offset = [&](int x, int row) -> uint32_t { return row * pitch - origin + x; };
  const auto at = [&](int x, int row) -> int { return plane.samples[offset(x, row)]; };
  const auto column = [&](int i) { return Clamp(left + i, crop.left, crop.left + crop.width - 1); };
  const auto fill = [&](const auto &level) {
    DALIFORGE_UNROLL
    for (int i = 0; i < 4; i++) levels[i] = level(column(i));
  };
  if (plane.upsampling == Upsampling::kNone) {
    // Two aligned loads, each of a word that has a sample of the crop.
    const auto word = [&](int i) -> uint64_t {
      return reinterpret_cast<const Words<1> *>(plane.samples)[offset(column(i), y) / 4].word[0];
    };
    const uint32_t bytes = (word(3) << 32 | word(0)) >> uint32_t(left) % 4 * 8;
    DALIFORGE_UNROLL
    for (int i = 0; i < 4; i++) levels[i] = bytes >> 8 * i & 255;
  } else if (plane.upsampling == Upsampling::kBoth) {
    const int farther = FartherSample(y, plane.height);
    const auto down = [&](int x) { return 3 * at(x, y >> 1) + at(x, farther); };
    fill([&](int x) {
      return (3 * down(x >> 1) + down(FartherSample(x, width)) + 8 - (x & 1)) >> 4;
    });
  } else if (plane.upsampling == Upsampling::kAcross) {
    fill([&](int x) {
      return (3 * at(x >> 1, y) + at(FartherSample(x, width), y) + 1 + (x & 1)) >> 2;
    });
  } else if (plane.upsampling == Upsampling::kDown) {
    const int farther = FartherSample(y, plane.height);
    fill([&](int x) { return (3 * at(x, y >> 1) + at(x, farther) + 1 + (y & 1)) >> 2; });
  } else {
    fill([&](int x) { return at(uint32_t(x) / plane.step_x, uint32_t(y) / plane.step_y); });
  }
}

// Stage 7, for each group of quads.
DALIFORGE_INLINE void WritePixels(const Picture &picture, int group, Threads threads) {
  const Crop crop = picture.crop;
  const Plane planes[3] = {picture.planes[0], picture.planes[1], picture.planes[2]};
  const bool is_gray = picture.header.components == 1, is_ycbcr = picture.header.is_ycbcr;
  uint8_t *const pixels = picture.pixels;
  const int in_row = picture.QuadsInRow(), first = group * kQuadsInGroup;
  Share(threads, Min(in_row * crop.height - first, int{kQuadsInGroup}), [&](int quad) {
    const int y = uint32_t(first + quad) / in_row;
    uint8_t *const row = pixels + 3 * y * crop.width;
    // The quad starts at a pixel whose address is a multiple of four.
    const int x = 4 * (first + quad - y * in_row) - int(-reinterpret_cast<uintptr_t>(row) % 4);
    if (x >= crop.width) return;
    int levels[3][4] = {}, rgb[12];
    DALIFORGE_UNROLL
    for (int c = 0; c < 3; c++) {
      if (c == 0 || !is_gray) Upsample(planes[c], crop, crop.left + x, crop.top + y, levels[c]);
    }
    DALIFORGE_UNROLL
    for (int i = 0; i < 4; i++) {
      const int luma = levels[0][i];
      if (is_ycbcr) {
        const int blue = levels[1][i] - 128, red = levels[2][i] - 128, base = luma * 65536 + 32768;
        rgb[3 * i] = (base + 91881 * red) >> 16;
        rgb[3 * i + 1] = (base - 22554 * blue - 46802 * red) >> 16;
        rgb[3 * i + 2] = (base + 116130 * blue) >> 16;
      } else {
        rgb[3 * i] = luma;
        rgb[3 * i + 1] = is_gray ? luma : levels[1][i];
        rgb[3 * i + 2] = is_gray ? luma : levels[2][i];
      }
    }
    uint32_t words[3];
    DALIFORGE_UNROLL
    for (int i = 0; i < 3; i++) {
      words[i] = PackLevels(rgb[4 * i], rgb[4 * i + 1], rgb[4 * i + 2], rgb[4 * i + 3]);
    }
    if (x >= 0 && x + 4 <= crop.width) {
      DALIFORGE_UNROLL
      for (int i = 0; i < 3; i++) reinterpret_cast<Words<1> *>(row + 3 * x)[i] = {{words[i]}};
    } else {
      DALIFORGE_UNROLL
      for (int i = 0; i < 12; i++) {
        if (uint32_t(x + i / 3) < uint32_t(crop.width)) row[3 * x + i] = words[i / 4] >> i % 4 * 8;
      }
    }
  });
}

}  // namespace daliforge_ops::jpeg
