#include <daliforge/operator.h>

using namespace daliforge;

template <class T>
struct MaskedCrop {
  Input<T, 3> image{"image", "Height, width and channels."};
  Input<uint8_t, 2> mask{"mask", "Zero where the image is hidden."};
  PerSample<int, 4> roi{"roi", "The region to keep: its top, left, height and width."};
  Argument<float> fill{"fill", 0, "The value of a hidden pixel."};
  Output<T, 3> output{"crop", "The region, with all channels."};

  void Setup() {
    Require(mask.shape[0] == image.shape[0] && mask.shape[1] == image.shape[1],
            "mask must have the height and width of image");
    roi.Within(0, 1 << 29);
    Require(roi[0] + roi[2] <= image.shape[0] && roi[1] + roi[3] <= image.shape[1],
            "roi reaches outside image");
    if (std::is_integral_v<T>) fill.Within(0, 255);
    output.Resize(roi[2], roi[3], image.shape[2]);
  }

  DALIFORGE_HOST_DEVICE T Element(int y, int x, int channel) const {
    y += roi[0];
    x += roi[1];
    return mask(y, x) ? image(y, x, channel) : static_cast<T>(fill);
  }
};

DALIFORGE_OPERATOR(MaskedCrop, "Crops an image, and fills what a mask hides.", uint8_t, float);
