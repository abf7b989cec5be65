// The checked arguments, and how one sample's crop is drawn from them.
#pragma once

#include "common/arguments.h"
#include "resize/pixels.h"

namespace daliforge_ops {

struct Resize;

// Take `crop` of the source and resize it along the two axes.
struct ResizeDraw {
  Box crop;
  Axis x, y;
  bool columns_first = false;  // whatever the sizes are, as before Pillow 13
};

// timm's training crop. `scale` is its share of the area, and `ratio` its width over its height.
Box RandomBox(Random &random, Size source, Range scale, Range ratio);

class ResizeRecipe {
 public:
  explicit ResizeRecipe(const Resize &arguments);

  ResizeDraw Draw(int64_t seed, int64_t key, Size source) const;

  bool Draws() const {
    return crop_ == Crop::kRandom || interpolation_ == Interpolation::kRandom ||
           window_ == Window::kRandom || window_ == Window::kPadded;
  }

  // Refuses a source that the window does not fit.
  Size OutputSize(Size source) const;

 private:
  enum class Crop { kNone, kRandom, kCenter, kSquash, kKeep };
  enum class Window { kCenter, kRandom, kPadded, kWhole };

  Size Resized(Size source) const;

  Crop crop_;
  Window window_;
  Size size_;
  Size before_crop_;  // kCenter, kSquash: what the image is resized to cover
  Range scale_, ratio_;
  Interpolation interpolation_;
  Box padding_;  // its width on each side
};

}  // namespace daliforge_ops
