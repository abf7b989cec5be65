// A view of an 8-bit RGB image in host or device memory.
#pragma once

#include "common/portable.h"

namespace daliforge_ops {

constexpr int kChannels = 3;
// Keeps every offset within an image in 32 bits.
constexpr int kMaxSide = 16384;

// kNearest is only for warps, and kBox only for resizes.
enum class Filter : uint8_t { kBilinear, kBicubic, kNearest, kBox };

struct Rgb {
  int r, g, b;
};

struct Size {
  int height, width;
};

// Rows [top, bottom) and columns [left, right).
struct Box {
  int top, left, bottom, right;

  DALIFORGE_INLINE int height() const { return bottom - top; }
  DALIFORGE_INLINE int width() const { return right - left; }
  DALIFORGE_INLINE bool Contains(int x, int y) const {
    return y >= top && y < bottom && x >= left && x < right;
  }
};

// Strides are in bytes and may be negative, so a flip or a crop is only another view.
struct Image {
  const uint8_t *data;
  int height, width;
  int row_stride, pixel_stride, channel_stride;

  DALIFORGE_INLINE const uint8_t *At(int x, int y) const {
    return data + (y * row_stride + x * pixel_stride);
  }

  // Red in the lowest byte.
  DALIFORGE_INLINE uint32_t Packed(int x, int y) const {
    const uint8_t *pixel = At(x, y);
    return pixel[0] | pixel[channel_stride] << 8 | pixel[2 * channel_stride] << 16;
  }

  DALIFORGE_INLINE size_t Bytes() const { return static_cast<size_t>(height) * width * kChannels; }
};

DALIFORGE_INLINE Rgb Unpack(uint32_t pixel) {
  return {static_cast<int>(pixel & 255), static_cast<int>(pixel >> 8 & 255),
          static_cast<int>(pixel >> 16 & 255)};
}

DALIFORGE_INLINE Image DenseImage(const uint8_t *data, int height, int width) {
  return {data, height, width, width * kChannels, kChannels, 1};
}

DALIFORGE_INLINE Image Cropped(Image image, Box box) {
  image.data = image.At(box.left, box.top);
  image.height = box.bottom - box.top;
  image.width = box.right - box.left;
  return image;
}

DALIFORGE_INLINE Image Flipped(Image image, bool horizontally, bool vertically) {
  image.data = image.At(horizontally ? image.width - 1 : 0, vertically ? image.height - 1 : 0);
  if (horizontally) image.pixel_stride = -image.pixel_stride;
  if (vertically) image.row_stride = -image.row_stride;
  return image;
}

}  // namespace daliforge_ops
