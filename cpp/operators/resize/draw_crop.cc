// Draws the training crop before an image is decoded, so that the decoder can skip the rest.
#include <daliforge/operator.h>

#include "common/clips.h"
#include "resize/recipe.h"

namespace daliforge_ops {

struct DrawCrop {
  Input<int, 1> sizes{"sizes", "An image's height and width."};
  Argument<float, 2> scale{"scale", {0.08, 1.0}, "Resize's."};
  Argument<float, 2> ratio{"ratio", {0.75, 4.0 / 3}, "Resize's."};
  Text interpolation{"interpolation", "Resize's."};
  daliforge::Random random;
  Output<int, 1> crops{"crops", "The top, left, height and width of Resize's random crop."};

  struct State {
    explicit State(const DrawCrop &given)
        : scale(RangeWithin(given.scale, 0, 1e3)),
          ratio(RangeWithin(given.ratio, 1e-6, 1e6)),
          interpolation(InterpolationOf(given.interpolation)) {}
    Range scale, ratio;
    Interpolation interpolation;
  };

  void Setup() {
    daliforge::Require(sizes.size == 2, "sizes must hold a height and a width");
    crops.Resize(4);
  }

  static void RunCpu(Samples<DrawCrop> all, Cpu &, State &state) {
    for (const DrawCrop &one : all) {
      Random random(Stream::kResize, one.random.seed, one.random.key);
      DrawFilter(state.interpolation, random);  // Resize draws this first.
      const Size size = CheckedImageSize(one.sizes(0), one.sizes(1), kChannels);
      const Box box = RandomBox(random, size, state.scale, state.ratio);
      one.crops(0) = box.top;
      one.crops(1) = box.left;
      one.crops(2) = box.bottom - box.top;
      one.crops(3) = box.right - box.left;
    }
  }
};

DALIFORGE_PRIVATE_OPERATOR(DrawCrop, "The part that Resize would take.");

}  // namespace daliforge_ops
