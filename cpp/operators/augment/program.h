// A small language for drawing steps, into which the loaders translate torchvision's transforms.
//
//     all N PROGRAM...        each of N programs, in order
//     shuffled N PROGRAM...   each of them, in a random order
//     any N PROGRAM...        one of them
//     chance P PROGRAM        the program, with probability P
//     hflip, vflip            a flip, which is done before all steps
//     NAME                    a step that takes no value
//     NAME LOW HIGH FILTER    a step with a uniform value; FILTER may also be "nearest"
//
// Words are separated by spaces. TranslateXRel and TranslateYRel shift by whole pixels here.
#pragma once

#include <string_view>
#include <vector>

#include "augment/steps.h"
#include "common/random.h"

namespace daliforge_ops {

class Program {
 public:
  // Empty text is a program that does nothing, and draws nothing.
  explicit Program(std::string_view text);

  void Draw(Random &random, Size size, AugmentDraw &draw) const;

 private:
  enum class Kind { kAll, kShuffled, kAny, kChance, kHflip, kVflip, kStep };

  Program(std::string_view &rest, int depth);
  Step DrawStep(Random &random, Size size) const;

  Kind kind_ = Kind::kAll;
  std::vector<Program> members_;
  Step step_{};
  Range values_{};
  double probability_ = 1;
};

}  // namespace daliforge_ops
