// Pillow's antialiased resize: one axis after the other, in fixed point, rounded to bytes between.
#pragma once

#include "common/image.h"

namespace daliforge_ops {

constexpr int kWeightBits = 22;
constexpr int kWeightedZero = 1 << (kWeightBits - 1);  // a sum starts here, so that it rounds

DALIFORGE_INLINE int WeightedLevel(int sum) { return Clamp(sum >> kWeightBits, 0, 255); }

// The source pixels that make one output pixel.
struct Span {
  int first, count;
};

// Resizes `from` pixels to `to`, of which `count` are wanted, starting at `offset`. Those outside
// [0, to) are padding: they have no source pixels, so they come out black.
struct Axis {
  int from, to, offset, count;
  Filter filter;

  DALIFORGE_INLINE double Scale() const { return static_cast<double>(from) / to; }
  DALIFORGE_INLINE double Stretch() const { return Max(Scale(), 1.0); }
  DALIFORGE_INLINE double Support() const {
    return (filter == Filter::kBicubic ? 2 : filter == Filter::kBox ? 0.5 : 1) * Stretch();
  }
  DALIFORGE_INLINE double Centre(int index) const { return (offset + index + 0.5) * Scale(); }

  // The room that one output pixel's weights need: whole groups of four.
  DALIFORGE_INLINE int WeightPitch() const {
    return RoundUp(Min(static_cast<int>(2 * Support()) + 2, from), 4);
  }

  DALIFORGE_INLINE Span SpanOf(int index) const {
    if (offset + index < 0 || offset + index >= to) return {0, 0};
    const int first = Max(static_cast<int>(Centre(index) - Support() + 0.5), 0);
    return {first, Min(static_cast<int>(Centre(index) + Support() + 0.5), from) - first};
  }

  DALIFORGE_INLINE double Response(double distance) const {
    if (filter == Filter::kBox) return distance > -0.5 && distance <= 0.5;
    const double x = distance < 0 ? -distance : distance;
    if (filter == Filter::kBilinear) return x < 1 ? 1 - x : 0;
    if (x < 1) return (1.5 * x - 2.5) * x * x + 1;
    return x < 2 ? (((x - 5) * x + 8) * x - 4) * -0.5 : 0;
  }

  // Writes the weights of one output pixel, with zeros up to a whole group of four.
  DALIFORGE_INLINE Span Weigh(int index, int *weights) const {
    const Span span = SpanOf(index);
    const double centre = Centre(index), shrink = 1 / Stretch();
    const auto response = [&](int i) { return Response((span.first + i - centre + 0.5) * shrink); };
    double total = 0;
    for (int i = 0; i < span.count; i++) total += response(i);
    for (int i = 0; i < RoundUp(span.count, 4); i++) {
      const double share = i < span.count && total != 0 ? response(i) / total : 0;
      weights[i] = static_cast<int>((share < 0 ? -0.5 : 0.5) + share * (1 << kWeightBits));
    }
    return span;
  }
};

// Resizes one axis of `source` into the rows at `target`.
struct Sweep {
  Image source;
  uint8_t *target;
  Span *spans;   // axis.count of them
  int *weights;  // `weight_pitch` for each span
  Axis axis;
  int source_start;  // where along the axis `source` starts
  int weight_pitch;
  int target_stride;
  bool horizontal;

  DALIFORGE_INLINE int Height() const { return horizontal ? source.height : axis.count; }
  DALIFORGE_INLINE int Width() const { return horizontal ? axis.count : source.width; }

  DALIFORGE_INLINE void Prepare(int index) const {
    const Span span = axis.Weigh(index, weights + index * weight_pitch);
    spans[index] = {span.first - source_start, span.count};
  }
};

}  // namespace daliforge_ops
