// Reads and checks what DALI hands an operator.
#pragma once

#include <string>
#include <vector>

#include "compat.h"
#include "kernels/jobs/batch.h"

namespace daliforge_ops {

using DataType = dali::DALIDataType;

class SpecArguments final : public Arguments {
 public:
  explicit SpecArguments(const dali::OpSpec &spec) : spec_(spec) {}

  float Float(const char *name) const override { return spec_.GetArgument<float>(name); }
  int64_t Int(const char *name) const override { return spec_.GetArgument<int64_t>(name); }
  std::string Text(const char *name) const override { return spec_.GetArgument<std::string>(name); }
  std::vector<float> Floats(const char *name) const override {
    return spec_.GetRepeatedArgument<float>(name);
  }
  std::vector<int64_t> Ints(const char *name) const override {
    const auto values = spec_.GetRepeatedArgument<int>(name);
    return {values.begin(), values.end()};
  }

 private:
  const dali::OpSpec &spec_;
};

template <class List>
std::string TypeName(const List &list) {
  return std::string(list.type_info().name());
}

template <class List>
bool IsVideo(const List &images) {
  return images.shape().sample_dim() == 4;
}

// The clips still lack their outputs.
template <class List>
std::vector<Clip> CheckedClips(const List &images) {
  if (images.num_samples() == 0) return {};
  if (images.type() != DataType::DALI_UINT8) {
    Refuse("images must be uint8, not %s", TypeName(images).c_str());
  }
  const int dimensions = images.shape().sample_dim();
  if (dimensions != 3 && dimensions != 4) {
    Refuse("images must have 3 dimensions (HWC) or 4 (FHWC), not %d", dimensions);
  }
  const bool video = IsVideo(images);
  const dali::TensorLayout layout = images.GetLayout();
  if (!layout.empty() && layout != (video ? "FHWC" : "HWC")) {
    Refuse("images must have the layout HWC or FHWC, not %s", layout.c_str());
  }
  std::vector<Clip> clips;
  clips.reserve(images.num_samples());
  for (int i = 0; i < images.num_samples(); i++) {
    const auto shape = images.shape().tensor_shape_span(i);
    const Size size = CheckedImageSize(shape[video], shape[video + 1], shape[video + 2]);
    const auto *data = static_cast<const uint8_t *>(images.raw_tensor(i));
    const Image first = DenseImage(data, size.height, size.width);
    clips.push_back({first, video ? shape[0] : 1, static_cast<int64_t>(first.Bytes()), nullptr});
  }
  return clips;
}

template <class List>
void RequireScalars(const char *name, const List &list) {
  for (int i = 0; i < list.num_samples(); i++) {
    const long long count = list.shape().tensor_size(i);
    if (count != 1) Refuse("%s must hold one value for each sample, not %lld", name, count);
  }
}

// Where each sample's integer lies; nothing is read, so the list may be on the GPU.
template <class List>
std::vector<Label> IntegerPlaces(const char *name, const List &list) {
  const bool wide = list.type() == DataType::DALI_INT64;
  if (list.num_samples() && !wide && list.type() != DataType::DALI_INT32) {
    Refuse("%s must be int32 or int64, not %s", name, TypeName(list).c_str());
  }
  RequireScalars(name, list);
  std::vector<Label> places;
  for (int i = 0; i < list.num_samples(); i++) places.push_back({0, list.raw_tensor(i), wide});
  return places;
}

template <class List>
std::vector<float> HostFloats(const char *name, const List &list) {
  if (list.num_samples() && list.type() != DataType::DALI_FLOAT) {
    Refuse("%s must be float32, not %s", name, TypeName(list).c_str());
  }
  RequireScalars(name, list);
  std::vector<float> values;
  for (int i = 0; i < list.num_samples(); i++) {
    values.push_back(*static_cast<const float *>(list.raw_tensor(i)));
  }
  return values;
}

}  // namespace daliforge_ops
