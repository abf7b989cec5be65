#include "augment/transforms.h"

#include "common/arguments.h"

namespace daliforge_ops {
namespace {

double Angle(double s, Random &random) { return random.Signed(s * 30); }
double Shear(double s, Random &random) { return random.Signed(s * 0.3); }
double Shift(double s, Random &random) { return random.Signed(s * 0.45); }
double Factor(double s, Random &) { return s * 1.8 + 0.1; }
double FactorAroundOne(double s, Random &random) { return Max(0.1, 1 + random.Signed(s * 0.9)); }
double Bits(double s, Random &) { return std::floor(s * 4); }
double FewerBits(double s, Random &) { return 4 - std::floor(s * 4); }
double BitsFromFour(double s, Random &) { return 4 + std::floor(s * 4); }
double Threshold(double s, Random &) { return Min(256.0, std::floor(s * 256)); }
double LowerThreshold(double s, Random &random) { return 256 - Threshold(s, random); }
double Addend(double s, Random &) { return Min(128.0, std::floor(s * 110)); }
double Grayness(double s, Random &) { return Min(0.5 + 0.5 * s, 1.0); }
double Radius(double s, Random &) { return Min(0.1 + 1.9 * s, 2.0); }
double RadiusUpTo(double s, Random &random) { return random.Uniform({0.1, 2 * Min(s, 1.0)}); }

constexpr Transform kAutoContrast{Op::kAutoContrast, nullptr};
constexpr Transform kEqualize{Op::kEqualize, nullptr};
constexpr Transform kInvert{Op::kInvert, nullptr};
constexpr Transform kRotate{Op::kRotate, Angle};
constexpr Transform kShearX{Op::kShearX, Shear};
constexpr Transform kShearY{Op::kShearY, Shear};
constexpr Transform kTranslateXRel{Op::kTranslateXRel, Shift};
constexpr Transform kTranslateYRel{Op::kTranslateYRel, Shift};
constexpr Transform kPosterize{Op::kPosterize, Bits};
constexpr Transform kPosterizeIncreasing{Op::kPosterize, FewerBits};
constexpr Transform kPosterizeOriginal{Op::kPosterize, BitsFromFour};
constexpr Transform kSolarize{Op::kSolarize, Threshold};
constexpr Transform kSolarizeIncreasing{Op::kSolarize, LowerThreshold};
constexpr Transform kSolarizeAdd{Op::kSolarizeAdd, Addend};
constexpr Transform kColor{Op::kColor, Factor};
constexpr Transform kColorIncreasing{Op::kColor, FactorAroundOne};
constexpr Transform kContrast{Op::kContrast, Factor};
constexpr Transform kContrastIncreasing{Op::kContrast, FactorAroundOne};
constexpr Transform kBrightness{Op::kBrightness, Factor};
constexpr Transform kBrightnessIncreasing{Op::kBrightness, FactorAroundOne};
constexpr Transform kSharpness{Op::kSharpness, Factor};
constexpr Transform kSharpnessIncreasing{Op::kSharpness, FactorAroundOne};
constexpr Transform kDesaturate{Op::kDesaturate, Grayness};
constexpr Transform kGaussianBlur{Op::kGaussianBlur, Radius};
constexpr Transform kGaussianBlurRand{Op::kGaussianBlur, RadiusUpTo};

TransformSet Unweighted(std::initializer_list<Transform> transforms) {
  TransformSet set{{}, false};
  for (const Transform &transform : transforms) set.members.push_back({transform, 1});
  return set;
}

TransformSet StandardSet(bool increasing) {
  return Unweighted(
      {kAutoContrast, kEqualize, kInvert, kRotate, increasing ? kPosterizeIncreasing : kPosterize,
       increasing ? kSolarizeIncreasing : kSolarize, kSolarizeAdd,
       increasing ? kColorIncreasing : kColor, increasing ? kContrastIncreasing : kContrast,
       increasing ? kBrightnessIncreasing : kBrightness,
       increasing ? kSharpnessIncreasing : kSharpness, kShearX, kShearY, kTranslateXRel,
       kTranslateYRel});
}

TransformSet WeightsSet() {
  return {{{kRotate, 60},
           {kShearX, 40},
           {kShearY, 40},
           {kTranslateXRel, 20},
           {kTranslateYRel, 20},
           {kColorIncreasing, 5},
           {kSharpnessIncreasing, 5},
           {kAutoContrast, 5},
           {kSolarizeIncreasing, 1},
           {kSolarizeAdd, 1},
           {kContrastIncreasing, 1},
           {kBrightnessIncreasing, 1},
           {kEqualize, 1},
           {kPosterizeIncreasing, 1},
           {kInvert, 1}},
          true};
}

TransformSet WeightedThreeAugmentSet() {
  return {{{kSolarizeIncreasing, 6},
           {kDesaturate, 6},
           {kGaussianBlur, 6},
           {kRotate, 3},
           {kShearX, 2},
           {kShearY, 2},
           {kPosterizeIncreasing, 1},
           {kAutoContrast, 1},
           {kColorIncreasing, 1},
           {kSharpnessIncreasing, 1},
           {kContrastIncreasing, 1},
           {kBrightnessIncreasing, 1},
           {kEqualize, 1},
           {kInvert, 1}},
          true};
}

// The ImageNet policy of "AutoAugment" (Cubuk et al., 2019), as timm applies it.
std::vector<SubPolicy> OriginalPolicy(Transform posterize) {
  return {
      {{posterize, 0.4, 8}, {kRotate, 0.6, 9}},   {{kSolarize, 0.6, 5}, {kAutoContrast, 0.6, 5}},
      {{kEqualize, 0.8, 8}, {kEqualize, 0.6, 3}}, {{posterize, 0.6, 7}, {posterize, 0.6, 6}},
      {{kEqualize, 0.4, 7}, {kSolarize, 0.2, 4}}, {{kEqualize, 0.4, 4}, {kRotate, 0.8, 8}},
      {{kSolarize, 0.6, 3}, {kEqualize, 0.6, 7}}, {{posterize, 0.8, 5}, {kEqualize, 1.0, 2}},
      {{kRotate, 0.2, 3}, {kSolarize, 0.6, 8}},   {{kEqualize, 0.6, 8}, {posterize, 0.4, 6}},
      {{kRotate, 0.8, 8}, {kColor, 0.4, 0}},      {{kRotate, 0.4, 9}, {kEqualize, 0.6, 2}},
      {{kEqualize, 0.0, 7}, {kEqualize, 0.8, 8}}, {{kInvert, 0.6, 4}, {kEqualize, 1.0, 8}},
      {{kColor, 0.6, 4}, {kContrast, 1.0, 8}},    {{kRotate, 0.8, 8}, {kColor, 1.0, 2}},
      {{kColor, 0.8, 8}, {kSolarize, 0.8, 7}},    {{kSharpness, 0.4, 7}, {kInvert, 0.6, 8}},
      {{kShearX, 0.6, 5}, {kEqualize, 1.0, 9}},   {{kColor, 0.4, 0}, {kEqualize, 0.6, 3}},
      {{kEqualize, 0.4, 7}, {kSolarize, 0.2, 4}}, {{kSolarize, 0.6, 5}, {kAutoContrast, 0.6, 5}},
      {{kInvert, 0.6, 4}, {kEqualize, 1.0, 8}},   {{kColor, 0.6, 4}, {kContrast, 1.0, 8}},
      {{kEqualize, 0.8, 8}, {kEqualize, 0.6, 3}},
  };
}

// The ImageNet policy that EfficientNet was trained with, as timm applies it.
std::vector<SubPolicy> V0Policy(Transform posterize) {
  return {
      {{kEqualize, 0.8, 1}, {kShearY, 0.8, 4}},       {{kColor, 0.4, 9}, {kEqualize, 0.6, 3}},
      {{kColor, 0.4, 1}, {kRotate, 0.6, 8}},          {{kSolarize, 0.8, 3}, {kEqualize, 0.4, 7}},
      {{kSolarize, 0.4, 2}, {kSolarize, 0.6, 2}},     {{kColor, 0.2, 0}, {kEqualize, 0.8, 8}},
      {{kEqualize, 0.4, 8}, {kSolarizeAdd, 0.8, 3}},  {{kShearX, 0.2, 9}, {kRotate, 0.6, 8}},
      {{kColor, 0.6, 1}, {kEqualize, 1.0, 2}},        {{kInvert, 0.4, 9}, {kRotate, 0.6, 0}},
      {{kEqualize, 1.0, 9}, {kShearY, 0.6, 3}},       {{kColor, 0.4, 7}, {kEqualize, 0.6, 0}},
      {{posterize, 0.4, 6}, {kAutoContrast, 0.4, 7}}, {{kSolarize, 0.6, 8}, {kColor, 0.6, 9}},
      {{kSolarize, 0.2, 4}, {kRotate, 0.8, 9}},       {{kRotate, 1.0, 7}, {kTranslateYRel, 0.8, 9}},
      {{kShearX, 0.0, 0}, {kSolarize, 0.8, 4}},       {{kShearY, 0.8, 0}, {kColor, 0.6, 4}},
      {{kColor, 1.0, 0}, {kRotate, 0.6, 2}},          {{kEqualize, 0.8, 4}, {kEqualize, 0.0, 8}},
      {{kEqualize, 1.0, 4}, {kAutoContrast, 0.6, 2}}, {{kShearY, 0.4, 7}, {kSolarizeAdd, 0.6, 7}},
      {{posterize, 0.8, 2}, {kSolarize, 0.6, 10}},    {{kSolarize, 0.6, 8}, {kEqualize, 0.6, 1}},
      {{kColor, 0.8, 6}, {kRotate, 0.4, 5}},
  };
}

}  // namespace

TransformSet RandAugmentSet(const std::string &name, bool increasing) {
  if (name.empty()) return StandardSet(increasing);
  switch (OneOf("the policy's transform set", name.c_str(), {"weights", "3aw", "3a"})) {
    case 0:
      return WeightsSet();
    case 1:
      return WeightedThreeAugmentSet();
    default:
      return Unweighted({kSolarizeIncreasing, kDesaturate, kGaussianBlur});
  }
}

std::vector<SubPolicy> AutoAugmentPolicy(const std::string &name) {
  if (name == "original") return OriginalPolicy(kPosterizeOriginal);
  if (name == "originalr") return OriginalPolicy(kPosterizeIncreasing);
  if (name == "v0") return V0Policy(kPosterize);
  if (name == "v0r") return V0Policy(kPosterizeIncreasing);
  if (name == "3a") {
    return {{{kSolarize, 1.0, 5}}, {{kDesaturate, 1.0, 10}}, {{kGaussianBlurRand, 1.0, 10}}};
  }
  return {};
}

}  // namespace daliforge_ops
