#include <utility>

#include "kernels/draw/recipes.h"

namespace daliforge_ops {
namespace {

constexpr int kMaxErasures = 64;
constexpr Range kBlurRadius{0.1, 2.0};
constexpr Range kEraseArea{0.02, 1.0 / 3}, kEraseAspect{0.3, 1 / 0.3};

Format ReadFormat(const Arguments &arguments) {
  Format format;
  format.type = static_cast<Type>(arguments.Choice("output_type", {"uint8", "float16", "float32"}));
  format.planar = OneOf("layout", arguments.Text("output_layout"), {"HWC", "CHW"});
  format.erase_mode =
      static_cast<EraseMode>(arguments.Choice("erase_mode", {"const", "rand", "pixel"}));
  const auto mean = arguments.FloatsWithin("mean", kChannels, -1e6, 1e6);
  const auto deviation = arguments.FloatsWithin("std", kChannels, 1e-6, 1e6);
  for (int c = 0; c < kChannels; c++) {
    if (format.type == Type::kUint8 && (mean[c] != 0 || deviation[c] != 1)) {
      Refuse("mean and std need a float dtype: uint8 cannot hold normalised values");
    }
    format.mean[c] = static_cast<float>(255.0 * mean[c]);
    format.scale[c] = static_cast<float>(1 / (255.0 * deviation[c]));
  }
  return format;
}

}  // namespace

AugmentRecipe::AugmentRecipe(const Arguments &arguments)
    : hflip_(arguments.Probability("hflip")),
      vflip_(arguments.Probability("vflip")),
      policy_(arguments.Text("policy"), arguments.GetInterpolation()),
      jitter_prob_(arguments.Probability("color_jitter_prob")),
      grayscale_prob_(arguments.Probability("grayscale_prob")),
      blur_prob_(arguments.Probability("blur_prob")),
      erase_prob_(arguments.Probability("erase_prob")),
      erase_count_(Within("erase_count", arguments.Int("erase_count"), 1, kMaxErasures)),
      fill_(arguments.GetFill()),
      format_(ReadFormat(arguments)) {
  const auto add = [&](Op op, Range range, double neutral) {
    if (range.low != neutral || range.high != neutral) jitters_.push_back({op, range});
  };
  add(Op::kBrightness, arguments.RangeWithin("brightness", 0, 1e6), 1);
  add(Op::kContrast, arguments.RangeWithin("contrast", 0, 1e6), 1);
  add(Op::kColor, arguments.RangeWithin("saturation", 0, 1e6), 1);
  add(Op::kHue, arguments.RangeWithin("hue", -0.5, 0.5), 0);
}

void AugmentRecipe::Draw(int64_t seed, int64_t key, Size size, AugmentDraw &draw) const {
  Random random(Stream::kAugment, seed, key);
  draw.hflip = random.Chance(hflip_);
  draw.vflip = random.Chance(vflip_);
  draw.steps.clear();
  policy_.Draw(random, draw.steps);
  if (random.Chance(jitter_prob_)) DrawJitter(random, draw.steps);
  if (random.Chance(grayscale_prob_)) draw.steps.push_back({Op::kGrayscale});
  if (random.Chance(blur_prob_)) {
    draw.steps.push_back({Op::kGaussianBlur, random.Uniform(kBlurRadius)});
  }
  draw.erasures.clear();
  if (random.Chance(erase_prob_)) DrawErasures(random, size, draw.erasures);
}

// Each new step swaps with a random one of those so far, which makes every order as likely.
void AugmentRecipe::DrawJitter(Random &random, std::vector<Step> &steps) const {
  const size_t first = steps.size();
  for (const Jitter &jitter : jitters_) {
    steps.push_back({jitter.op, random.Uniform(jitter.range)});
    std::swap(steps.back(), steps[first + random.Below(steps.size() - first)]);
  }
}

void AugmentRecipe::DrawErasures(Random &random, Size size, std::vector<Erasure> &erasures) const {
  const int count = 1 + random.Below(erase_count_);
  for (int i = 0; i < count; i++) {
    for (int attempt = 0; attempt < 10; attempt++) {
      const double area = random.Uniform(kEraseArea) * size.height * size.width / count;
      const double aspect = random.LogUniform(kEraseAspect);
      const int height = std::lrint(std::sqrt(area * aspect));
      const int width = std::lrint(std::sqrt(area / aspect));
      if (height >= size.height || width >= size.width) continue;
      const int top = random.Below(size.height - height + 1);
      const int left = random.Below(size.width - width + 1);
      const uint64_t key = random.Bits();
      erasures.push_back({{top, left, top + height, left + width},
                          {static_cast<uint32_t>(key), static_cast<uint32_t>(key >> 32)}});
      break;
    }
  }
}

}  // namespace daliforge_ops
