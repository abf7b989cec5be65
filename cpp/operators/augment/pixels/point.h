// Operations on one pixel, each rounded as Pillow rounds it.
#pragma once

#include "common/image.h"

namespace daliforge_ops {

enum class Point : uint8_t { kMask, kSolarize, kSolarizeAdd, kBrightness, kColor, kHue };

struct PointStep {
  Point kind;
  union {
    int level;     // kMask, kSolarize, kSolarizeAdd, kHue
    float factor;  // kBrightness, kColor
  };
};

DALIFORGE_INLINE int Luma(Rgb p) { return (p.r * 19595 + p.g * 38470 + p.b * 7471 + 0x8000) >> 16; }

// Moves `value` away from `base` by `factor`, as Image.blend does.
DALIFORGE_INLINE int Blend(int base, int value, float factor) {
  const float from = static_cast<float>(base);
  return ToLevel(from + factor * (static_cast<float>(value) - from));
}

// The conditional operator without a branch, which would keep the CPU's loop from vectorising.
DALIFORGE_INLINE int Choose(bool condition, int yes, int no) {
#if defined(__CUDA_ARCH__) || defined(__HIP_DEVICE_COMPILE__)
  return condition ? yes : no;
#else
  return no ^ ((yes ^ no) & -static_cast<int>(condition));
#endif
}

// A hue that is exactly `level` comes out of Pillow's float arithmetic one lower for the levels
// in this 256-bit set. The tests compare all 2^24 colours.
DALIFORGE_INLINE int HueFallsShort(int level) {
  const auto word = [=](int index, uint32_t bits) { return Choose(level >> 5 == index, bits, 0); };
  const uint32_t bits = word(0, 0xfffffffe) | word(2, 0x11000000) | word(3, 0x111) |
                        word(4, 0x222aaaaa) | word(5, 0x23232222) | word(6, 0x22222);
  return bits >> (level & 31) & 1;
}

// Through Pillow's 8-bit HSV and back, with the hue turned by `shift` levels of 256.
DALIFORGE_INLINE Rgb ShiftHue(Rgb p, int shift) {
  const int value = Max(p.r, Max(p.g, p.b));
  const int chroma = value - Min(p.r, Min(p.g, p.b));
  const int saturation = SmallQuotient(255 * chroma, Max(value, 1));
  // The angle, in units of which a full turn has 6 * chroma.
  int angle = Choose(p.r == value, p.g - p.b,
                     Choose(p.g == value, 2 * chroma + p.b - p.r, 4 * chroma + p.r - p.g));
  angle += Choose(angle < 0, 6 * chroma, 0);
  const int level = SmallQuotient(85 * angle, Max(2 * chroma, 1));
  const int exact = level * 2 * chroma == 85 * angle;
  const int hue = (level - (exact & HueFallsShort(level)) + shift) & 255;

  // Six sectors of 42.5 levels; 255 starts a seventh, which is the first again.
  const int sector = hue * 1543 >> 16;
  const int rest = 2 * hue - 85 * sector;
  const int slope = Choose(sector & 1, rest, 85 - rest);
  const int low = static_cast<uint32_t>(value * (255 - saturation) + 127) / 255;
  const int middle = static_cast<uint32_t>(value * (21675 - saturation * slope) + 10837) / 21675;
  // Each mask has a bit for the sectors in which the channel is the highest, or the middle one.
  const auto channel = [=](int highest, int between) {
    return Choose(highest >> sector & 1, value, Choose(between >> sector & 1, middle, low));
  };
  return {channel(0b1100001, 0b10010), channel(0b110, 0b1001001), channel(0b11000, 0b100100)};
}

template <class F>
DALIFORGE_INLINE Rgb EachChannel(Rgb p, F f) {
  return {f(p.r), f(p.g), f(p.b)};
}

// Calls `each(f)` with the step's function from pixel to pixel. The choice is thus made once,
// outside the caller's loop over its pixels.
template <class Each>
DALIFORGE_INLINE void WithPointStep(PointStep step, Each each) {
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
          [=](Rgb p) { return EachChannel(p, [=](int v) { return ToLevel(step.factor * v); }); });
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
