// The operator behind `resize`, `resized_crop` and `center_crop`.
#include <daliforge/operator.h>

#include "common/clips.h"
#include "resize/job.h"

namespace daliforge_ops {

struct Resize {
  Input<uint8_t> images{"images", kStacked, "RGB or gray images (HWC) or clips (FHWC)."};
  Argument<int, 2> size{"size", "The output's side, or its (height, width)."};
  PrivateArgument<Text> crop{"crop", "none",
                             "'none', 'random', 'center', 'squash', or 'keep' for no resizing."};
  PrivateArgument<Argument<int, 2>> size_before_crop{
      "size_before_crop", daliforge::kOptional,
      "What 'center' and 'squash' resize to cover; by default, size."};
  PrivateArgument<Argument<float, 2>> scale{
      "scale", {0.08, 1.0}, "The range of a random part's share of the area."};
  PrivateArgument<Argument<float, 2>> ratio{
      "ratio", {0.75, 4.0 / 3}, "The range of its width over its height."};
  Text interpolation{"interpolation", "bicubic",
                     "'bilinear', 'bicubic' or 'random'; all are antialiased."};
  PrivateArgument<Text> window{
      "window", "center",
      "The part of the resized image that is kept: the 'center', a 'random' one, a random "
      "one that may be 'padded' to fit, or the 'whole' of it, whatever its size."};
  PrivateArgument<Argument<int, 4>> padding{
      "padding", 0, "Black left, top, right and bottom for a random window."};
  daliforge::Random random;
  Output<uint8_t> output{"resized", "Images or clips of the given size."};
  Scratch<uint8_t> scratch;

  static constexpr bool kSamplesAreIndependent = true;
  using State = ResizeRecipe;
  Clip clip;

  void Setup(const ResizeRecipe &recipe) {
    clip = Clip(images);
    clip.Shape(output, scratch, recipe.OutputSize(clip.size()));
  }

  static ResizeJob Plan(Samples<Resize> samples, const ResizeRecipe &recipe) {
    ResizeJob job;
    for (const Resize &one : samples) {
      const ResizeDraw draw = recipe.Draw(one.random.seed, one.random.key, one.clip.size());
      one.clip.AddTo(job, one.clip.Target(one), draw);
    }
    return job;
  }

  static void RunCpu(Samples<Resize> all, Cpu &cpu, State &recipe) {
    Plan(all, recipe).Run(cpu);
    FinishGray(all, cpu);
  }

  static void RunGpu(Samples<Resize> all, Gpu &gpu, State &recipe) {
    Plan(all, recipe).Run(gpu);
    FinishGray(all, gpu);
  }
};

DALIFORGE_OPERATOR(
    Resize, "Resize whole images as Pillow does. Only the interpolation 'random' uses a seed.");

static Size SizeWithin(const Argument<int, 2> &sides, int limit) {
  sides.Within(1, limit);
  return {sides[0], sides[1]};
}

ResizeRecipe::ResizeRecipe(const Resize &given)
    : crop_(static_cast<Crop>(given.crop.OneOf({"none", "random", "center", "squash", "keep"}))),
      window_(static_cast<Window>(given.window.OneOf({"center", "random", "padded", "whole"}))),
      size_(SizeWithin(given.size, kMaxSide)),
      before_crop_(given.size_before_crop.given ? SizeWithin(given.size_before_crop, 2 * kMaxSide)
                                                : size_),
      scale_(RangeWithin(given.scale, 0, 1e3)),
      ratio_(RangeWithin(given.ratio, 1e-6, 1e6)),
      interpolation_(InterpolationOf(given.interpolation)),
      padding_{given.padding[1], given.padding[0], given.padding[3], given.padding[2]} {
  given.padding.Within(0, kMaxSide);
  if (Max(padding_.top, padding_.bottom) >= size_.height ||
      Max(padding_.left, padding_.right) >= size_.width) {
    Refuse("padding must be smaller than size, or a window could hold nothing of the image");
  }
}

}  // namespace daliforge_ops
