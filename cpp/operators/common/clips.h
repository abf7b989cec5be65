// The operators' input: an RGB image, or the frames of a video, which share one draw.
#pragma once

#include <cstdlib>

#include "common/arguments.h"

namespace daliforge_ops {

using daliforge::Cpu, daliforge::Gpu, daliforge::Input, daliforge::Output;

template <class Op>
using Samples = daliforge::Span<const Op>;

// Refuses an image that has no pixels, is too large, or is not RGB.
inline Size CheckedImageSize(int64_t height, int64_t width, int64_t channels) {
  if (channels != kChannels) {
    Refuse("images must have 3 channels (RGB) in their last dimension, not %ld", channels);
  }
  if (Min(height, width) < 1 || Max(height, width) > kMaxSide) {
    Refuse("an image's height and width must be between 1 and %d, not %ldx%ld", kMaxSide, height,
           width);
  }
  return {static_cast<int>(height), static_cast<int>(width)};
}

class Clip {
 public:
  Clip() = default;

  explicit Clip(const Input<uint8_t> &images) : video_(images.rank == 4) {
    if (images.rank != 3 && !video_) {
      Refuse("images must have 3 dimensions (HWC) or 4 (FHWC), not %d", images.rank);
    }
    if (!images.layout.empty() && images.layout != (video_ ? "FHWC" : "HWC")) {
      Refuse("images must have the layout HWC or FHWC, not %s", images.layout.c_str());
    }
    const int64_t *shape = images.shape + video_, *stride = images.stride + video_;
    const Size size = CheckedImageSize(shape[0], shape[1], shape[2]);
    double extent = 0;
    for (int axis = 0; axis < 3; axis++) extent += 1.0 * std::abs(stride[axis]) * shape[axis];
    if (extent >= 0x1p31) Refuse("an image's strides span over 2 GiB: pass a contiguous copy");
    first_ = {images.data(),
              size.height,
              size.width,
              static_cast<int>(stride[0]),
              static_cast<int>(stride[1]),
              static_cast<int>(stride[2])};
    frames_ = video_ ? images.shape[0] : 1;
    frame_stride_ = images.stride[0];
  }

  Size size() const { return {first_.height, first_.width}; }
  int64_t frames() const { return frames_; }

  Image Frame(int64_t index) const {
    Image image = first_;
    image.data += index * frame_stride_;
    return image;
  }

  // Gives `output` an RGB frame of this size for each of the clip's.
  template <class T>
  void Shape(Output<T> &output, Size size, bool planar = false) const {
    const int64_t chw[] = {frames_, kChannels, size.height, size.width};
    const int64_t hwc[] = {frames_, size.height, size.width, kChannels};
    output.ResizeTo({(planar ? chw : hwc) + !video_, 3 + video_});
    output.layout = &(planar ? "FCHW" : "FHWC")[!video_];
  }

  // Adds each frame to an AugmentJob or a ResizeJob. Their outputs follow each other.
  template <class Job, class Draw>
  void AddTo(Job &job, void *output, const Draw &draw) const {
    auto *next = static_cast<uint8_t *>(output);
    for (int64_t i = 0; i < frames_; i++) next = job.Add(Frame(i), next, draw);
  }

 private:
  Image first_{};
  int64_t frames_ = 0, frame_stride_ = 0;
  bool video_ = false;
};

}  // namespace daliforge_ops
