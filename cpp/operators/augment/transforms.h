// timm's transforms: an operation, and how a magnitude becomes its value. Also the published
// sets and AutoAugment policies that are made of them.
#pragma once

#include <string>
#include <vector>

#include "augment/steps.h"
#include "common/random.h"

namespace daliforge_ops {

struct Transform {
  Op op;
  // `strength` is the magnitude over 10. Null for an operation that takes no value.
  double (*value)(double strength, Random &random);
};

struct WeightedTransform {
  Transform transform;
  int weight;
};

// RandAugment draws from an unweighted set with replacement, and from a weighted one without.
struct TransformSet {
  std::vector<WeightedTransform> members;
  bool weighted;
};

// One step of a policy, taken with `probability`.
struct Stage {
  Transform transform;
  double probability, magnitude;
};

using SubPolicy = std::vector<Stage>;

// `name` is empty for the standard set.
TransformSet RandAugmentSet(const std::string &name, bool increasing);

// Empty if there is no policy of that name.
std::vector<SubPolicy> AutoAugmentPolicy(const std::string &name);

}  // namespace daliforge_ops
