// The checked arguments, and how a batch's mixes are drawn from them.
#pragma once

#include <vector>

#include "common/arguments.h"
#include "mix/pixels.h"

namespace daliforge_ops {

struct Mix;

class MixRecipe {
 public:
  explicit MixRecipe(const Mix &arguments);

  // Sample i is mixed with sample count - 1 - i. `probabilities` is empty, or replaces `prob`.
  std::vector<MixDraw> Draw(int64_t seed, const std::vector<int64_t> &keys,
                            const std::vector<float> &probabilities, Size size) const;

  Label CheckedLabel(int64_t value) const;
  const Smoothing &smoothing() const { return smoothing_; }

 private:
  enum class Mode { kBatch, kPair, kElem };

  MixDraw DrawOne(Random random, double probability, Size size) const;
  Box DrawBox(Random &random, double lambda, Size size) const;

  Mode mode_;
  double mixup_alpha_, cutmix_alpha_, prob_, switch_prob_;
  Range cut_sides_;  // cutmix_minmax; (0, 0) if the box follows from lambda
  Smoothing smoothing_;
};

}  // namespace daliforge_ops
