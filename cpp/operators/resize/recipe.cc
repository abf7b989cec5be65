#include "resize/recipe.h"

#include "common/clips.h"

namespace daliforge_ops {
namespace {

int RoundedSide(double length) { return static_cast<int>(Clamp(std::rint(length), 1.0, 1e9)); }

// The middle `wanted` pixels of `resized`, placed as torchvision crops and pads.
Axis CentredAxis(int source, int resized, int wanted, Filter filter) {
  const int spare = resized - wanted;
  const int offset = spare < 0 ? spare / 2 : static_cast<int>(std::rint(spare / 2.0));
  return {source, resized, offset, wanted, filter};
}

// As torchvision's RandomCrop, which pads both ends by all that is missing.
int RandomOffset(Random &random, int resized, int wanted, int before, int after) {
  const int spare = before + resized + after - wanted;
  return Min(spare, 0) - before + static_cast<int>(random.Below(std::abs(spare) + 1));
}

}  // namespace

Size ResizeRecipe::OutputSize(Size source) const {
  const Size resized = Resized(source);
  if (window_ == Window::kWhole) return CheckedImageSize(resized.height, resized.width, kChannels);
  const int height = padding_.top + resized.height + padding_.bottom;
  const int width = padding_.left + resized.width + padding_.right;
  if (window_ == Window::kRandom && (height < size_.height || width < size_.width)) {
    Refuse(
        "a random crop of %dx%d does not fit an image of %dx%d: resize it first, or use "
        "pad_if_needed",
        size_.height, size_.width, height, width);
  }
  return size_;
}

ResizeDraw ResizeRecipe::Draw(int64_t seed, int64_t key, Size source) const {
  Random random(Stream::kResize, seed, key);
  const Filter filter = DrawFilter(interpolation_, random);
  const Box crop = crop_ == Crop::kRandom ? RandomBox(random, source, scale_, ratio_)
                                          : Box{0, 0, source.height, source.width};
  const Size resized = Resized(source), size = OutputSize(source);
  Axis x = CentredAxis(crop.right - crop.left, resized.width, size.width, filter);
  Axis y = CentredAxis(crop.bottom - crop.top, resized.height, size.height, filter);
  if (window_ == Window::kRandom || window_ == Window::kPadded) {
    x.offset = RandomOffset(random, x.to, x.count, padding_.left, padding_.right);
    y.offset = RandomOffset(random, y.to, y.count, padding_.top, padding_.bottom);
  }
  return {crop, x, y};
}

Box RandomBox(Random &random, Size source, Range scale, Range ratio) {
  for (int attempt = 0; attempt < 10; attempt++) {
    const double area = random.Uniform(scale) * source.height * source.width;
    const double aspect = random.LogUniform(ratio);
    const int width = RoundedSide(std::sqrt(area * aspect));
    const int height = RoundedSide(std::sqrt(area / aspect));
    if (width > source.width || height > source.height) continue;
    const int top = random.Below(source.height - height + 1);
    const int left = random.Below(source.width - width + 1);
    return {top, left, top + height, left + width};
  }
  // Nothing fitted: the largest central crop whose aspect ratio is allowed.
  const int height = Min(source.height, RoundedSide(source.width / ratio.low));
  const int width = Min(source.width, RoundedSide(source.height * ratio.high));
  const int top = (source.height - height) / 2, left = (source.width - width) / 2;
  return {top, left, top + height, left + width};
}

// timm truncates the longer side for a square size, and rounds both sides for any other.
Size ResizeRecipe::Resized(Size source) const {
  if (crop_ == Crop::kKeep) return source;
  if (crop_ == Crop::kSquash) return before_crop_;
  if (crop_ != Crop::kCenter) return size_;
  if (before_crop_.height == before_crop_.width) {
    const int side = before_crop_.height, shorter = Min(source.height, source.width);
    return {side * source.height / shorter, side * source.width / shorter};
  }
  const double shrink = Min(static_cast<double>(source.height) / before_crop_.height,
                            static_cast<double>(source.width) / before_crop_.width);
  return {RoundedSide(source.height / shrink), RoundedSide(source.width / shrink)};
}

}  // namespace daliforge_ops
