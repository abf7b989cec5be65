// The operators: each reads its recipe, describes its outputs and runs a job.
#pragma once

#include <array>
#include <vector>

#include "base.h"

namespace daliforge_ops {

using FrameShape = std::array<int, 3>;

template <class Backend>
class Augment final : public ImageOperator<Backend> {
 public:
  explicit Augment(const dali::OpSpec &spec)
      : ImageOperator<Backend>(spec), recipe_(SpecArguments(spec)) {}

 protected:
  bool SetupImpl(std::vector<dali::OutputDesc> &outputs, const dali::Workspace &ws) override {
    const Format &format = recipe_.format();
    const DataType type = format.type == Type::kUint8     ? DataType::DALI_UINT8
                          : format.type == Type::kFloat16 ? DataType::DALI_FLOAT16
                                                          : DataType::DALI_FLOAT;
    outputs = {this->DescribeImages(ws, type, [&](Size size) {
      return format.planar ? FrameShape{kChannels, size.height, size.width}
                           : FrameShape{size.height, size.width, kChannels};
    })};
    return true;
  }

  void RunImpl(dali::Workspace &ws) override {
    const Batch &batch = this->TakeBatch(ws, recipe_.format().planar ? "CHW" : "HWC");
    this->Execute(MakeJob(recipe_, batch), ws);
  }

 private:
  const AugmentRecipe recipe_;
};

template <class Backend>
class Resize final : public ImageOperator<Backend> {
 public:
  explicit Resize(const dali::OpSpec &spec)
      : ImageOperator<Backend>(spec), recipe_(SpecArguments(spec)) {}

 protected:
  bool SetupImpl(std::vector<dali::OutputDesc> &outputs, const dali::Workspace &ws) override {
    const FrameShape shape{recipe_.size().height, recipe_.size().width, kChannels};
    outputs = {this->DescribeImages(ws, DataType::DALI_UINT8, [&](Size) { return shape; })};
    return true;
  }

  void RunImpl(dali::Workspace &ws) override {
    this->Execute(MakeJob(recipe_, this->TakeBatch(ws, "HWC")), ws);
  }

 private:
  const ResizeRecipe recipe_;
};

template <class Backend>
class Mix final : public ImageOperator<Backend> {
 public:
  explicit Mix(const dali::OpSpec &spec)
      : ImageOperator<Backend>(spec), recipe_(SpecArguments(spec)) {}

 protected:
  bool SetupImpl(std::vector<dali::OutputDesc> &outputs, const dali::Workspace &ws) override {
    const auto same = [](Size size) { return FrameShape{size.height, size.width, kChannels}; };
    const int count = ws.Input<Backend>(0).num_samples();
    const dali::TensorShape<> classes{recipe_.smoothing().classes};
    outputs = {this->DescribeImages(ws, DataType::DALI_UINT8, same),
               {dali::uniform_list_shape(count, classes), DataType::DALI_FLOAT}};
    return true;
  }

  void RunImpl(dali::Workspace &ws) override {
    Labels labels{Classes(ws), {}};
    auto &targets = ws.Output<Backend>(1);
    for (int i = 0; i < targets.num_samples(); i++) {
      labels.outputs.push_back(static_cast<float *>(targets.raw_mutable_tensor(i)));
    }
    std::vector<float> probabilities;
    if (this->spec_.HasTensorArgument("sample_prob")) {
      probabilities = HostFloats("prob", ws.ArgumentInput("sample_prob"));
    }
    this->Execute(MakeJob(recipe_, this->TakeBatch(ws, "HWC"), labels, probabilities), ws);
  }

 private:
  std::vector<Label> Classes(const dali::Workspace &ws) const {
    if (ws.NumInput() == 2) return IntegerPlaces("labels", ws.Input<Backend>(1));
    if (!this->spec_.HasTensorArgument("labels")) Refuse("mix needs a label for each sample");
    std::vector<Label> classes = IntegerPlaces("labels", ws.ArgumentInput("labels"));
    for (Label &label : classes) label = recipe_.CheckedLabel(label.Get());
    return classes;
  }

  const MixRecipe recipe_;
};

}  // namespace daliforge_ops
