#include "augment/recipe.h"

#include <utility>

namespace daliforge_ops {
namespace {

constexpr Range kBlurRadius{0.1, 2.0};

}  // namespace

void AugmentRecipe::Draw(int64_t seed, int64_t key, Size size, AugmentDraw &draw) const {
  Random random(Stream::kAugment, seed, key);
  draw.hflip = random.Chance(hflip_);
  draw.vflip = random.Chance(vflip_);
  draw.steps.clear();
  policy_.Draw(random, draw.steps);
  program_.Draw(random, size, draw);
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
      const double area = random.Uniform(erase_area_) * size.height * size.width / count;
      const double aspect = random.LogUniform(erase_aspect_);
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
