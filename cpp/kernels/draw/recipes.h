// Each operator's checked arguments, and how it draws for one sample. Draws are made on the host
// for every device, so the CPU and the GPU share them.
#pragma once

#include <vector>

#include "kernels/draw/policy.h"
#include "kernels/pixels/mix.h"
#include "kernels/pixels/resample.h"

namespace daliforge_ops {

class AugmentRecipe {
 public:
  explicit AugmentRecipe(const Arguments &arguments);

  // Overwrites `draw`, reusing its memory.
  void Draw(int64_t seed, int64_t key, Size size, AugmentDraw &draw) const;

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
  std::vector<Jitter> jitters_;
  double jitter_prob_, grayscale_prob_, blur_prob_, erase_prob_;
  int erase_count_;
  uint32_t fill_;
  Format format_;
};

// Take `crop` of the source and resize it along the two axes.
struct ResizeDraw {
  Box crop;
  Axis x, y;
};

class ResizeRecipe {
 public:
  explicit ResizeRecipe(const Arguments &arguments);

  ResizeDraw Draw(int64_t seed, int64_t key, Size source) const;

  Size size() const { return size_; }

 private:
  enum class Crop { kNone, kRandom, kCenter, kSquash };

  Box DrawCrop(Random &random, Size source) const;
  Size Resized(Size source) const;

  Crop crop_;
  Size size_;
  Size before_crop_;  // kCenter, kSquash: what the image is resized to cover
  Range scale_, ratio_;
  Interpolation interpolation_;
};

class MixRecipe {
 public:
  explicit MixRecipe(const Arguments &arguments);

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
