// Operations that read a pixel's neighbours: affine warps, sharpening and blurring.
#pragma once

#include "augment/pixels/point.h"

namespace daliforge_ops {

// The axes along which a warp falls between source pixels. A shear or a translation has one.
enum class Axes : uint8_t { kX, kY, kBoth };

// Maps an output pixel's centre to a place in the source, in double precision as Pillow does.
struct Affine {
  double xx, xy, x0, yx, yy, y0;

  DALIFORGE_INLINE double X(double x, double y) const { return xx * x + xy * y + x0; }
  DALIFORGE_INLINE double Y(double x, double y) const { return yx * x + yy * y + y0; }
};

// A place along one axis: the source pixel at or before it, and how far past that pixel it lies.
struct Place {
  int index;
  double fraction;
};

DALIFORGE_INLINE Place PlaceOf(double coordinate) {
  const double centred = coordinate - 0.5;
#if OPS_HAS_PTX
  // Quicker than two conversions: the sum's low word is the floor.
  const double shifted = __dadd_rd(centred, 0x1.8p52);
  return {__double2loint(shifted), centred - (shifted - 0x1.8p52)};
#else
  const double whole = __builtin_floor(centred);
  return {static_cast<int>(whole), centred - whole};
#endif
}

// Finds where the output pixel with its centre at (x, y) comes from; false if that is outside the
// source. The place along an axis that the warp leaves alone is not set.
template <Axes kAxes>
DALIFORGE_INLINE bool Locate(const Affine &m, double height, double width, double x, double y,
                             Place &across, Place &down) {
  bool inside = true;
  if constexpr (kAxes != Axes::kY) {
    const double coordinate = kAxes == Axes::kX ? x + m.xy * y + m.x0 : m.X(x, y);
    inside &= coordinate >= 0 && coordinate < width;
    across = PlaceOf(coordinate);
  }
  if constexpr (kAxes != Axes::kX) {
    const double coordinate = kAxes == Axes::kY ? m.yx * x + y + m.y0 : m.Y(x, y);
    inside &= coordinate >= 0 && coordinate < height;
    down = PlaceOf(coordinate);
  }
  return inside;
}

// For a lambda that takes or returns AVX vectors. AVX2 code passes them in registers and baseline
// code in memory, so a call from one to the other would crash, and `flatten` may leave calls.
#if defined(__CUDACC__) || defined(__HIP__)
#define ALWAYS_INLINED
#else
#define ALWAYS_INLINED __attribute__((always_inline))
#endif

// Interpolates between tap(0) and tap(1), which hold one channel or several. `real` makes doubles
// of a tap or of a difference of taps. Sums of levels are exact, so they may be grouped to save
// work; sums of anything else must be in Pillow's order.
template <Filter kFilter, bool kLevels, class Tap, class Real>
DALIFORGE_INLINE auto Interpolate(Tap tap, Real real, double d) {
  const auto b = tap(0), c = tap(1);
  if constexpr (kFilter == Filter::kNearest) {
    return real(b) + real(c - b) * (d < 0.5 ? 0.0 : 1.0);
  } else if constexpr (kFilter == Filter::kBilinear) {
    return real(b) + real(c - b) * d;
  } else {
    const auto a = tap(-1), e = tap(2);
    const auto fall = a - b;
    const auto cubic = [&](const auto &second, const auto &third) ALWAYS_INLINED {
      return real(b) + d * (real(c - a) + d * (real(second) - d * real(third)));
    };
    if constexpr (kLevels) {
      const auto third = fall + (c - e);
      return cubic(fall + third, third);
    } else {
      return cubic(fall + fall + c - e, fall + c - e);
    }
  }
}

// The unrounded value at a place; `tap(i, j)` is the source pixel i right of and j below it.
template <Filter kFilter, Axes kAxes, class Tap, class Real>
DALIFORGE_INLINE auto SampleWarp(Tap tap, Real real, double dx, double dy) {
  const auto row = [&](int j) ALWAYS_INLINED {
    return Interpolate<kFilter, true>([&](int i) { return tap(i, j); }, real, dx);
  };
  if constexpr (kAxes == Axes::kX) {
    return row(0);
  } else if constexpr (kAxes == Axes::kY) {
    return Interpolate<kFilter, true>([&](int j) { return tap(0, j); }, real, dy);
  } else {
    const auto same = [](const auto &value) ALWAYS_INLINED { return value; };
    return Interpolate<kFilter, false>(row, same, dy);
  }
}

template <Filter kFilter, Axes kAxes>
struct WarpKind {
  static constexpr Filter filter = kFilter;
  static constexpr Axes axes = kAxes;
};

// Calls `run` with the WarpKind that matches, turning two run-time choices into types.
template <class Run>
DALIFORGE_INLINE void WithWarpKind(Filter filter, Axes axes, Run run) {
  if (filter == Filter::kNearest) return run(WarpKind<Filter::kNearest, Axes::kBoth>{});
  if (filter == Filter::kBilinear) {
    if (axes == Axes::kX) return run(WarpKind<Filter::kBilinear, Axes::kX>{});
    if (axes == Axes::kY) return run(WarpKind<Filter::kBilinear, Axes::kY>{});
    return run(WarpKind<Filter::kBilinear, Axes::kBoth>{});
  }
  if (axes == Axes::kX) return run(WarpKind<Filter::kBicubic, Axes::kX>{});
  if (axes == Axes::kY) return run(WarpKind<Filter::kBicubic, Axes::kY>{});
  return run(WarpKind<Filter::kBicubic, Axes::kBoth>{});
}

// `block` is the sum of the 3x3 pixels around `centre`. Pillow's SMOOTH weighs the centre five
// times; its float sum is never near enough to a tie to differ from this one.
DALIFORGE_INLINE int Sharpen(int centre, int block, float factor) {
  return Blend((block + 4 * centre + 6) * 5042 >> 16, centre, factor);  // 5042 / 2^16: a 13th
}

// Pillow's Gaussian blur is three sweeps of this box along each axis.
constexpr int kBlurSweeps = 3;

struct BoxFilter {
  int radius;
  uint32_t inner_weight;  // of each pixel within the radius, out of 2^24
  uint32_t outer_weight;  // of the two just beyond it

  DALIFORGE_INLINE uint8_t Average(uint32_t inner_sum, uint32_t outer_sum) const {
    return (inner_sum * inner_weight + outer_sum * outer_weight + (1u << 23)) >> 24;
  }
};

}  // namespace daliforge_ops
