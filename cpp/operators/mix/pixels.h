// Mixup and cutmix of two images, and of their labels.
#pragma once

#include "common/image.h"

namespace daliforge_ops {

// A class number: known to the host, or an int32 or int64 that only the device can read.
struct Label {
  int64_t value;
  const void *address;
  bool wide;

  DALIFORGE_INLINE int64_t Get() const {
    if (!address) return value;
    return wide ? *static_cast<const int64_t *>(address) : *static_cast<const int32_t *>(address);
  }
};

struct MixDraw {
  float lambda = 1;  // the image's own share
  bool cut = false;  // take `box` from the partner, rather than blend the whole of it
  Box box = {};
};

struct Smoothing {
  int classes;
  float on, off;
};

struct MixItem {
  Image own, partner;
  uint8_t *target;
  float *soft_labels;  // null for the later frames of a clip
  Label own_label, partner_label;
  MixDraw draw;

  // The image's own share of one pixel.
  DALIFORGE_INLINE float Share(int x, int y) const {
    return draw.cut ? (draw.box.Contains(x, y) ? 0.0f : 1.0f) : draw.lambda;
  }

  // NaN if a label is out of range: the device has no other way to say so.
  DALIFORGE_INLINE float SoftLabel(const Smoothing &smoothing, int index) const {
    const uint64_t a = own_label.Get(), b = partner_label.Get(), at = index;
    if (Max(a, b) >= static_cast<uint64_t>(smoothing.classes)) return BitCast<float>(0x7fc00000);
    return (a == at ? smoothing.on : smoothing.off) * draw.lambda +
           (b == at ? smoothing.on : smoothing.off) * (1 - draw.lambda);
  }
};

// Rounded to the nearest level, ties to even: adding 2^23 leaves that in the lowest bits.
DALIFORGE_INLINE int MixLevel(int own, int partner, float share) {
  const float mixed = static_cast<float>(own) * share + static_cast<float>(partner) * (1 - share);
  return BitCast<int>(mixed + 0x1p23f) & 255;
}

}  // namespace daliforge_ops
