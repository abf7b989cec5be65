#include "augment/steps.h"

#include <cfloat>
#include <iterator>

#include "common/arguments.h"

namespace daliforge_ops {
namespace {

// Keeps an enhanced level within an int.
constexpr double kMaxFactor = 1e6;

struct Operation {
  const char *name;
  double low, high;
};

// In the order of Op.
constexpr Operation kOperations[] = {
    {"AutoContrast", 0, 0},
    {"Equalize", 0, 0},
    {"Invert", 0, 0},
    {"Grayscale", 0, 0},
    {"Posterize", -DBL_MAX, DBL_MAX},
    {"Solarize", -DBL_MAX, DBL_MAX},
    {"SolarizeAdd", -DBL_MAX, DBL_MAX},
    {"Color", -kMaxFactor, kMaxFactor},
    {"Desaturate", -DBL_MAX, DBL_MAX},
    {"Contrast", -kMaxFactor, kMaxFactor},
    {"Brightness", -kMaxFactor, kMaxFactor},
    {"Sharpness", -kMaxFactor, kMaxFactor},
    {"Hue", -0.5, 0.5},
    {"GaussianBlur", 0, 100},
    {"Rotate", -DBL_MAX, DBL_MAX},
    {"ShearX", -kMaxShear, kMaxShear},
    {"ShearY", -kMaxShear, kMaxShear},
    {"TranslateX", -DBL_MAX, DBL_MAX},
    {"TranslateY", -DBL_MAX, DBL_MAX},
    {"TranslateXRel", -DBL_MAX, DBL_MAX},
    {"TranslateYRel", -DBL_MAX, DBL_MAX},
};
static_assert(std::size(kOperations) == static_cast<size_t>(Op::kTranslateYRel) + 1);

// timm's other names differ only in how a magnitude becomes the value.
struct Alias {
  const char *name;
  Op op;
};

constexpr Alias kAliases[] = {
    {"PosterizeIncreasing", Op::kPosterize}, {"PosterizeOriginal", Op::kPosterize},
    {"SolarizeIncreasing", Op::kSolarize},   {"ColorIncreasing", Op::kColor},
    {"ContrastIncreasing", Op::kContrast},   {"BrightnessIncreasing", Op::kBrightness},
    {"SharpnessIncreasing", Op::kSharpness},
};

}  // namespace

Op OpNamed(const std::string &name) {
  for (size_t i = 0; i < std::size(kOperations); i++) {
    if (name == kOperations[i].name) return static_cast<Op>(i);
  }
  for (const Alias &alias : kAliases) {
    if (name == alias.name) return alias.op;
  }
  std::string known;
  for (const Operation &operation : kOperations) {
    known.append(known.empty() ? "" : ", ").append(operation.name);
  }
  Refuse("operation '%s' is not supported: use one of %s", name.c_str(), known.c_str());
}

const char *NameOf(Op op) { return kOperations[static_cast<int>(op)].name; }

Step NamedStep(const std::string &name, std::optional<double> value, Filter filter) {
  const Op op = OpNamed(name);
  if (!TakesValue(op)) {
    if (value) Refuse("%s takes no argument: pass None, not %g", name.c_str(), *value);
    return {op};
  }
  if (!value) Refuse("%s needs a number as its argument, not None", name.c_str());
  const Operation &operation = kOperations[static_cast<int>(op)];
  if (!std::isfinite(*value)) Refuse("%s needs a finite argument, not %g", name.c_str(), *value);
  return {op, Within(name.c_str(), *value, operation.low, operation.high), filter};
}

}  // namespace daliforge_ops
