// The checks of arguments that several operators make.
#pragma once

#include <daliforge/fields.h>

#include "common/image.h"
#include "common/random.h"

namespace daliforge_ops {

using daliforge::Argument, daliforge::DType, daliforge::OneOf, daliforge::Refuse, daliforge::Text,
    daliforge::Within;
using daliforge::kOptional, daliforge::kStacked, daliforge::PrivateArgument;

// A filter, or a choice of one for each use.
enum class Interpolation { kBilinear, kBicubic, kRandom };

inline Filter DrawFilter(Interpolation interpolation, Random &random) {
  const bool bicubic = interpolation == Interpolation::kRandom
                           ? random.Chance(0.5)
                           : interpolation == Interpolation::kBicubic;
  return bicubic ? Filter::kBicubic : Filter::kBilinear;
}

inline Interpolation InterpolationOf(const Text &name) {
  return static_cast<Interpolation>(name.OneOf({"bilinear", "bicubic", "random"}));
}

inline Range RangeWithin(const Argument<float, 2> &ends, float low, float high) {
  ends.Within(low, high);
  if (ends[0] > ends[1])
    Refuse("%s must be (low, high), not (%g, %g)", ends.name, ends[0], ends[1]);
  return {ends[0], ends[1]};
}

}  // namespace daliforge_ops
