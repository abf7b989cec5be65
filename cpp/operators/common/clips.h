// The operators' input: an RGB or gray image, or the frames of a video, which share one draw.
#pragma once

#include <cstdlib>
#include <vector>

#include "common/arguments.h"
#include "common/gray.h"

namespace daliforge_ops {

using daliforge::Cpu, daliforge::Gpu, daliforge::Input, daliforge::Output, daliforge::Scratch;

template <class Op>
using Samples = daliforge::Span<const Op>;

// Refuses an image that has no pixels, is too large, or is neither RGB nor gray.
inline Size CheckedImageSize(int64_t height, int64_t width, int64_t channels) {
  if (channels != kChannels && channels != 1) {
    Refuse("images must have 3 channels (RGB) or 1 in their last dimension, not %ld", channels);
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
      Refuse(
          "an image must have 3 dimensions (HWC) or a clip 4 (FHWC), not %d; in one array, images "
          "must be NHWC or NFHWC",
          images.rank);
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
              shape[2] == 1 ? 0 : static_cast<int>(stride[2])};
    gray_ = shape[2] == 1;
    frames_ = video_ ? images.shape[0] : 1;
    frame_stride_ = images.stride[0];
  }

  Size size() const { return {first_.height, first_.width}; }
  int64_t frames() const { return frames_; }
  bool gray() const { return gray_; }

  template <class T>
  void RequireOneValueIfGray(const Argument<T, kChannels> &values) const {
    if (gray_ && (values[0] != values[1] || values[0] != values[2])) {
      Refuse("%s must be one value for an image with 1 channel", values.name);
    }
  }

  Image Frame(int64_t index) const {
    Image image = first_;
    image.data += index * frame_stride_;
    return image;
  }

  // Gives `output` a frame of this size for each of the clip's.
  template <class T>
  void Shape(Output<T> &output, Scratch<uint8_t> &scratch, Size size, bool planar = false) {
    const int channels = gray_ ? 1 : kChannels, bytes = daliforge::SizeOf(output.type);
    copy_ = {nullptr, nullptr, size.height * size.width, bytes, planar ? bytes : bytes * kChannels};
    scratch.Resize(gray_ ? frames_ * copy_.pixels * bytes * kChannels : 0);
    const int64_t chw[] = {frames_, channels, size.height, size.width};
    const int64_t hwc[] = {frames_, size.height, size.width, channels};
    output.ResizeTo({(planar ? chw : hwc) + !video_, 3 + video_});
    output.layout = &(planar ? "FCHW" : "FHWC")[!video_];
  }

  // Where the kernels write their three channels.
  template <class Op>
  uint8_t *Target(const Op &sample) const {
    return gray_ ? sample.scratch.data() : static_cast<uint8_t *>(sample.output.data());
  }

  void AddCopies(const uint8_t *scratch, void *output, std::vector<ChannelCopy> &copies) const {
    const size_t bytes = static_cast<size_t>(copy_.pixels) * copy_.value_bytes;
    for (int64_t i = 0; gray_ && i < frames_; i++) {
      ChannelCopy &copy = copies.emplace_back(copy_);
      copy.from = scratch + i * bytes * kChannels;
      copy.to = static_cast<uint8_t *>(output) + i * bytes;
    }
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
  ChannelCopy copy_{};
  bool video_ = false, gray_ = false;
};

// Fills the outputs of the one-channel samples, after the kernels have filled their scratch memory.
template <class Op, class Device>
void FinishGray(Samples<Op> samples, Device &device) {
  std::vector<ChannelCopy> copies;
  for (const Op &one : samples) one.clip.AddCopies(one.scratch.data(), one.output.data(), copies);
  if (copies.empty()) return;
  const int count = static_cast<int>(copies.size());
  if constexpr (std::is_same_v<Device, Cpu>) {
    device.ForEach(count, [&](int64_t i) {
      for (int pixel = 0; pixel < copies[i].pixels; pixel++) copies[i].Copy(pixel);
    });
  } else {
    int most_pixels = 0;
    for (const ChannelCopy &copy : copies) most_pixels = Max(most_pixels, copy.pixels);
    const ChannelCopy *uploaded = device.template Upload<const ChannelCopy>({copies.data(), count});
    gpu::LaunchChannelCopies(uploaded, count, most_pixels, device.stream());
  }
}

}  // namespace daliforge_ops
