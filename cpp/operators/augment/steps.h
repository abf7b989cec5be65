// The deterministic steps that a draw is made of, under timm's names and with timm's arguments.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "augment/pixels/output.h"

namespace daliforge_ops {

enum class Op : uint8_t {
  kAutoContrast,
  kEqualize,
  kInvert,
  kGrayscale,
  kPosterize,
  kSolarize,
  kSolarizeAdd,
  kColor,
  kDesaturate,
  kContrast,
  kBrightness,
  kSharpness,
  kHue,
  kGaussianBlur,
  kRotate,
  kShearX,
  kShearY,
  kTranslateX,
  kTranslateY,
  kTranslateXRel,
  kTranslateYRel,
};

constexpr double kMaxShear = 100;

struct Step {
  Op op;
  double value = 0;
  Filter filter = Filter::kBilinear;  // of the geometric operations
};

// All that is done to one image, in this order.
struct AugmentDraw {
  bool hflip = false, vflip = false;
  std::vector<Step> steps;
  std::vector<Erasure> erasures;
};

const char *NameOf(Op op);
Op OpNamed(const std::string &name);  // Refuses an unknown name.
inline bool TakesValue(Op op) { return op >= Op::kPosterize; }

// Refuses an unknown name, and a value that is missing, not wanted or out of range.
Step NamedStep(const std::string &name, std::optional<double> value, Filter filter);

}  // namespace daliforge_ops
