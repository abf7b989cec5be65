// The operator behind `resize`, `resized_crop` and `center_crop`.
#include <daliforge/operator.h>

#include "common/clips.h"
#include "resize/job.h"

namespace daliforge_ops {

struct Resize {
  Input<uint8_t> images{"images", "RGB images (HWC) or clips (FHWC)."};
  Argument<int, 2> size{"size", "The output's side, or its (height, width)."};
  Text crop{"crop", "none", "'none', 'random', 'center' or 'squash'."};
  Argument<int, 2> size_before_crop{
      "size_before_crop", daliforge::kOptional,
      "What 'center' and 'squash' resize to cover; by default, size."};
  Argument<float, 2> scale{"scale", {0.08, 1.0}, "The range of a random part's share of the area."};
  Argument<float, 2> ratio{"ratio", {0.75, 4.0 / 3}, "The range of its width over its height."};
  Text interpolation{"interpolation", "bicubic",
                     "'bilinear', 'bicubic' or 'random'; all are antialiased."};
  daliforge::Random random;
  Output<uint8_t> output{"resized", "Images or clips of the given size."};

  using State = ResizeRecipe;
  Clip clip;

  void Setup(const ResizeRecipe &recipe) {
    clip = Clip(images);
    clip.Shape(output, recipe.size());
  }

  static ResizeJob Plan(Samples<Resize> samples, const ResizeRecipe &recipe) {
    ResizeJob job;
    for (const Resize &one : samples) {
      const ResizeDraw draw = recipe.Draw(one.random.seed, one.random.key, one.clip.size());
      one.clip.AddTo(job, one.output.data(), draw);
    }
    return job;
  }

  static void RunCpu(Samples<Resize> all, Cpu &cpu, State &recipe) { Plan(all, recipe).Run(cpu); }
  static void RunGpu(Samples<Resize> all, Gpu &gpu, State &recipe) { Plan(all, recipe).Run(gpu); }
};

DALIFORGE_OPERATOR(Resize, "Resize images, or a part of each, as Pillow does.");

static Size SizeWithin(const Argument<int, 2> &sides, int limit) {
  sides.Within(1, limit);
  return {sides[0], sides[1]};
}

ResizeRecipe::ResizeRecipe(const Resize &given)
    : crop_(static_cast<Crop>(given.crop.OneOf({"none", "random", "center", "squash"}))),
      size_(SizeWithin(given.size, kMaxSide)),
      before_crop_(given.size_before_crop.given ? SizeWithin(given.size_before_crop, 2 * kMaxSide)
                                                : size_),
      scale_(RangeWithin(given.scale, 0, 1e3)),
      ratio_(RangeWithin(given.ratio, 1e-6, 1e6)),
      interpolation_(InterpolationOf(given.interpolation)) {}

}  // namespace daliforge_ops
