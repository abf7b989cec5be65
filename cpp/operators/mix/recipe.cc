#include "mix/recipe.h"

namespace daliforge_ops {
namespace {

struct Interval {
  int start, stop;
};

// A share of the side around a random centre, cut off at the borders.
Interval CentredCut(Random &random, int side, double share) {
  const int length = static_cast<int>(side * share), centre = random.Below(side);
  return {Max(centre - length / 2, 0), Min(centre + (length + 1) / 2, side)};
}

// A random share of the side, wholly inside it. The product is a float because the share was one:
// 0.7f is a little below 0.7, and in double 10 * 0.7f would truncate to 6.
Interval InnerCut(Random &random, int side, Range share) {
  const int shortest = static_cast<int>(side * static_cast<float>(share.low));
  const int beyond = static_cast<int>(side * static_cast<float>(share.high));
  const int length = shortest + random.Below(beyond - shortest);
  const int start = random.Below(side - length + 1);
  return {start, start + length};
}

}  // namespace

Label MixRecipe::CheckedLabel(int64_t value) const {
  if (value < 0 || value >= smoothing_.classes) {
    Refuse("label %ld is out of range for num_classes=%d", value, smoothing_.classes);
  }
  return {value, nullptr, false};
}

std::vector<MixDraw> MixRecipe::Draw(int64_t seed, const std::vector<int64_t> &keys,
                                     const std::vector<float> &probabilities, Size size) const {
  const size_t count = keys.size();
  std::vector<MixDraw> draws(count);
  for (size_t i = 0; i < count; i++) {
    const size_t leader = mode_ == Mode::kBatch  ? 0
                          : mode_ == Mode::kPair ? Min(i, count - 1 - i)
                                                 : i;
    if (leader != i) {
      draws[i] = draws[leader];
      continue;
    }
    const double prob = probabilities.empty() ? prob_ : Within("prob", probabilities[i], 0, 1);
    draws[i] = DrawOne(Random(Stream::kMix, seed, keys[i]), prob, size);
  }
  return draws;
}

MixDraw MixRecipe::DrawOne(Random random, double probability, Size size) const {
  if (!random.Chance(probability) || (mixup_alpha_ == 0 && cutmix_alpha_ == 0)) return {};
  const bool cut = cutmix_alpha_ > 0 && (mixup_alpha_ == 0 || random.Chance(switch_prob_));
  const double lambda = random.SymmetricBeta(cut ? cutmix_alpha_ : mixup_alpha_);
  if (!cut) return {static_cast<float>(lambda), false, {}};
  const Box box = DrawBox(random, lambda, size);
  const double taken = static_cast<double>(box.bottom - box.top) * (box.right - box.left);
  return {static_cast<float>(1 - taken / (size.height * size.width)), true, box};
}

Box MixRecipe::DrawBox(Random &random, double lambda, Size size) const {
  const auto cut = [&](int side) {
    return cut_sides_.high > 0 ? InnerCut(random, side, cut_sides_)
                               : CentredCut(random, side, std::sqrt(1 - lambda));
  };
  const Interval rows = cut(size.height);
  const Interval columns = cut(size.width);
  return {rows.start, columns.start, rows.stop, columns.stop};
}

}  // namespace daliforge_ops
