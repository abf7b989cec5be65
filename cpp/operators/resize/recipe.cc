#include "resize/recipe.h"

namespace daliforge_ops {
namespace {

int RoundedSide(double length) { return static_cast<int>(Clamp(std::rint(length), 1.0, 1e9)); }

// The middle `wanted` pixels of `resized`, placed as torchvision crops and pads.
Axis CentredAxis(int source, int resized, int wanted, Filter filter) {
  const int spare = resized - wanted;
  const int offset = spare < 0 ? spare / 2 : static_cast<int>(std::rint(spare / 2.0));
  return {source, resized, offset, wanted, filter};
}

}  // namespace

ResizeDraw ResizeRecipe::Draw(int64_t seed, int64_t key, Size source) const {
  Random random(Stream::kResize, seed, key);
  const Filter filter = DrawFilter(interpolation_, random);
  const Box crop =
      crop_ == Crop::kRandom ? DrawCrop(random, source) : Box{0, 0, source.height, source.width};
  const Size resized = Resized(source);
  return {crop, CentredAxis(crop.right - crop.left, resized.width, size_.width, filter),
          CentredAxis(crop.bottom - crop.top, resized.height, size_.height, filter)};
}

Box ResizeRecipe::DrawCrop(Random &random, Size source) const {
  for (int attempt = 0; attempt < 10; attempt++) {
    const double area = random.Uniform(scale_) * source.height * source.width;
    const double aspect = random.LogUniform(ratio_);
    const int width = RoundedSide(std::sqrt(area * aspect));
    const int height = RoundedSide(std::sqrt(area / aspect));
    if (width > source.width || height > source.height) continue;
    const int top = random.Below(source.height - height + 1);
    const int left = random.Below(source.width - width + 1);
    return {top, left, top + height, left + width};
  }
  // Nothing fitted: the largest central crop whose aspect ratio is allowed.
  const int height = Min(source.height, RoundedSide(source.width / ratio_.low));
  const int width = Min(source.width, RoundedSide(source.height * ratio_.high));
  const int top = (source.height - height) / 2, left = (source.width - width) / 2;
  return {top, left, top + height, left + width};
}

// timm truncates the longer side for a square size, and rounds both sides for any other.
Size ResizeRecipe::Resized(Size source) const {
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
