// Operations on one pixel, each rounded as Pillow rounds it.
#pragma once

#include "kernels/pixels/image.h"

namespace daliforge_ops {

enum class Point : uint8_t { kMask, kSolarize, kSolarizeAdd, kBrightness, kColor, kHue };

struct PointStep {
  Point kind;
  union {
    int level;     // kMask, kSolarize, kSolarizeAdd, kHue
    float factor;  // kBrightness, kColor
  };
};

OPS_INLINE int Luma(Rgb p) { return (p.r * 19595 + p.g * 38470 + p.b * 7471 + 0x8000) >> 16; }

// Moves `value` away from `base` by `factor`, as Image.blend does.
OPS_INLINE int Blend(int base, int value, float factor) {
  const float from = static_cast<float>(base);
  return Clamp(static_cast<int>(from + factor * (static_cast<float>(value) - from)), 0, 255);
}

// A hue that is exactly `level` comes out of Pillow's float arithmetic one lower for the levels
// in this 256-bit set. The tests compare all 2^24 colours.
OPS_INLINE int HueFallsShort(int level) {
  const uint32_t low = level < 64 ? (level < 32 ? 0xfffffffe : 0) : level < 96 ? 0x11000000 : 0x111;
  const uint32_t high = level < 192   ? (level < 160 ? 0x222aaaaa : 0x23232222)
                        : level < 224 ? 0x22222
                                      : 0;
  return (level < 128 ? low : high) >> (level & 31) & 1;
}

// Through Pillow's 8-bit HSV and back, with the hue turned by `shift` levels of 256.
OPS_INLINE Rgb ShiftHue(Rgb p, int shift) {
  const int value = Max(p.r, Max(p.g, p.b));
  const int chroma = value - Min(p.r, Min(p.g, p.b));
  const int saturation = SmallQuotient(255 * chroma, Max(value, 1));
  // The angle, in units of which a full turn has 6 * chroma.
  int angle = p.r == value   ? p.g - p.b
              : p.g == value ? 2 * chroma + p.b - p.r
                             : 4 * chroma + p.r - p.g;
  angle += angle < 0 ? 6 * chroma : 0;
  const int level = SmallQuotient(85 * angle, Max(2 * chroma, 1));
  const int exact = level * 2 * chroma == 85 * angle;
  const int hue = (level - (exact & HueFallsShort(level)) + shift) & 255;

  // Six sectors of 42.5 levels; 255 starts a seventh, which is the first again.
  const int sector = hue * 1543 >> 16;
  const int rest = 2 * hue - 85 * sector;
  const int slope = sector & 1 ? rest : 85 - rest;
  const int low = static_cast<uint32_t>(value * (255 - saturation) + 127) / 255;
  const int middle = static_cast<uint32_t>(value * (21675 - saturation * slope) + 10837) / 21675;
  const int bit = 1 << sector;
  return {bit & 0b1100001 ? value
          : bit & 0b10010 ? middle
                          : low,
          bit & 0b0000110   ? value
          : bit & 0b1001001 ? middle
                            : low,
          bit & 0b0011000  ? value
          : bit & 0b100100 ? middle
                           : low};
}

template <class F>
OPS_INLINE Rgb EachChannel(Rgb p, F f) {
  return {f(p.r), f(p.g), f(p.b)};
}

// Calls `each(f)` with the step's function from pixel to pixel. The choice is thus made once,
// outside the caller's loop over its pixels.
template <class Each>
OPS_INLINE void WithPointStep(PointStep step, Each each) {
  switch (step.kind) {
    case Point::kMask:
      return each([=](Rgb p) { return EachChannel(p, [=](int v) { return v & step.level; }); });
    case Point::kSolarize:
      return each([=](Rgb p) {
        return EachChannel(p, [=](int v) { return v < step.level ? v : 255 - v; });
      });
    case Point::kSolarizeAdd:
      return each([=](Rgb p) {
        return EachChannel(p, [=](int v) { return v < 128 ? Clamp(v + step.level, 0, 255) : v; });
      });
    case Point::kBrightness:
      return each(
          [=](Rgb p) { return EachChannel(p, [=](int v) { return Blend(0, v, step.factor); }); });
    case Point::kColor:
      return each([=](Rgb p) {
        const int gray = Luma(p);
        return EachChannel(p, [=](int v) { return Blend(gray, v, step.factor); });
      });
    case Point::kHue:
      return each([=](Rgb p) { return ShiftHue(p, step.level); });
  }
}

}  // namespace daliforge_ops
