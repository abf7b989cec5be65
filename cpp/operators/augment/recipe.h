// The checked arguments, and how one sample's steps are drawn from them.
#pragma once

#include <vector>

#include "augment/policy.h"
#include "augment/program.h"

namespace daliforge_ops {

struct Augment;

class AugmentRecipe {
 public:
  explicit AugmentRecipe(const Augment &arguments);

  // Overwrites `draw`, reusing its memory.
  void Draw(int64_t seed, int64_t key, Size size, AugmentDraw &draw) const;

  bool Draws() const { return draws_; }
  const Format &format() const { return format_; }
  uint32_t fill() const { return fill_; }

 private:
  struct Jitter {
    Op op;
    Range range;
  };

  void DrawJitter(Random &random, std::vector<Step> &steps) const;
  void DrawErasures(Random &random, Size size, std::vector<Erasure> &erasures) const;

  double hflip_, vflip_;
  Policy policy_;
  Program program_;
  std::vector<Jitter> jitters_;
  double jitter_prob_, grayscale_prob_, blur_prob_, erase_prob_;
  int erase_count_;
  Range erase_area_, erase_aspect_;
  uint32_t fill_;
  Format format_;
  bool draws_;
};

}  // namespace daliforge_ops
