// timm's policy strings, such as "rand-m9-mstd0.5-inc1" and "original-mstd0.5".
#pragma once

#include <string>
#include <vector>

#include "augment/transforms.h"
#include "common/arguments.h"

namespace daliforge_ops {

class Policy {
 public:
  // An empty text is the policy that does nothing.
  Policy(const std::string &text, Interpolation interpolation);

  void Draw(Random &random, std::vector<Step> &steps) const;

 private:
  void ReadRandAugment(const std::vector<std::string> &options);
  void ReadAutoAugment(const std::vector<std::string> &options);
  void DrawRandAugment(Random &random, std::vector<Step> &steps) const;
  void DrawStage(const Stage &stage, Random &random, std::vector<Step> &steps) const;

  Interpolation interpolation_;
  double magnitude_std_ = 0;  // infinite: uniform up to the magnitude
  double magnitude_max_ = 10;

  std::vector<SubPolicy> sub_policies_;  // AutoAugment

  TransformSet set_{};  // RandAugment
  int layers_ = 0;
  double magnitude_ = 10, probability_ = 0.5;
};

}  // namespace daliforge_ops
