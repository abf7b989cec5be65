// What the operators share: keys for their draws, checkpoints, and running a job in a pipeline.
#pragma once

#include <cinttypes>
#include <cstdio>
#include <string>
#include <type_traits>
#include <vector>

#include "dali/core/mm/memory.h"
#include "inputs.h"

namespace daliforge_ops {

// Memory from DALI's pools, which take it back once the stream has passed this point.
class PoolContext final : public GpuContext {
 public:
  explicit PoolContext(cudaStream_t stream) : stream_(stream) {}

  void *stream() const override { return stream_; }

  uint8_t *DeviceMemory(size_t bytes) override {
    using Kind = dali::mm::memory_kind::device;
    device_ = dali::mm::alloc_raw_async_unique<uint8_t, Kind>(bytes, stream_, stream_, 256);
    return device_.get();
  }

  uint8_t *HostMemory(size_t bytes) override {
    using Kind = dali::mm::memory_kind::pinned;
    host_ =
        dali::mm::alloc_raw_async_unique<uint8_t, Kind>(bytes, dali::mm::host_sync, stream_, 256);
    return host_.get();
  }

 private:
  cudaStream_t stream_;
  dali::mm::async_uptr<uint8_t> device_, host_;
};

template <class Backend>
class ImageOperator : public dali::Operator<Backend> {
 public:
  explicit ImageOperator(const dali::OpSpec &spec)
      : dali::Operator<Backend>(spec), state_{spec.GetArgument<int64_t>("seed"), 0} {}

  // Overrides a method in the releases that have it.
  bool CanInferOutputs() const { return true; }

#if OPS_HAS_CHECKPOINTS
  void SaveState(dali::OpCheckpoint &checkpoint, dali::AccessOrder) override {
    checkpoint.MutableCheckpointState() = state_;
  }

  void RestoreState(const dali::OpCheckpoint &checkpoint) override {
    state_ = checkpoint.CheckpointState<State>();
  }

  std::string SerializeCheckpoint(const dali::OpCheckpoint &checkpoint) const override {
    const State &state = checkpoint.CheckpointState<State>();
    char text[96];
    std::snprintf(text, sizeof text, kStateFormat, 1, state.seed, state.next_key);
    return text;
  }

  void DeserializeCheckpoint(dali::OpCheckpoint &checkpoint,
                             const std::string &text) const override {
    int format = 0;
    State state{};
    if (std::sscanf(text.c_str(), kStateFormat, &format, &state.seed, &state.next_key) != 3 ||
        format != 1) {
      Refuse("this checkpoint is of another pipeline, or of a later daliforge-ops: '%.80s'",
             text.c_str());
    }
    checkpoint.MutableCheckpointState() = state;
  }
#endif

 protected:
  // Checks the input and describes output 0, each sample of which is `frame_shape(size)`, after
  // the number of frames in a video.
  template <class FrameShape>
  dali::OutputDesc DescribeImages(const dali::Workspace &ws, DataType type,
                                  FrameShape frame_shape) {
    const auto &images = ws.Input<Backend>(0);
    batch_.clips = CheckedClips(images);
    const bool video = IsVideo(images);
    dali::TensorListShape<> shapes(images.num_samples(), 3 + video);
    for (int i = 0; i < images.num_samples(); i++) {
      const auto shape = shapes.tensor_shape_span(i);
      const auto frame = frame_shape(batch_.clips[i].size());
      shape[0] = batch_.clips[i].frames;
      for (int d = 0; d < 3; d++) shape[video + d] = frame[d];
    }
    return {shapes, type};
  }

  // The batch that DescribeImages saw, now with its outputs and keys.
  const Batch &TakeBatch(dali::Workspace &ws, const std::string &frame_layout) {
    auto &output = ws.Output<Backend>(0);
    output.SetLayout(IsVideo(output) ? "F" + frame_layout : frame_layout);
    const int count = static_cast<int>(batch_.clips.size());
    for (int i = 0; i < count; i++) {
      batch_.clips[i].output = static_cast<uint8_t *>(output.raw_mutable_tensor(i));
    }
    batch_.seed = state_.seed;
    batch_.keys.clear();
    if (this->spec_.HasTensorArgument("key")) {
      for (const Label &key : IntegerPlaces("key", ws.ArgumentInput("key"))) {
        batch_.keys.push_back(key.Get());
      }
    } else {
      for (int i = 0; i < count; i++) batch_.keys.push_back(state_.next_key++);
    }
    return batch_;
  }

  static void Execute(const Job &job, dali::Workspace &ws) {
    if constexpr (std::is_same_v<Backend, dali::GPUBackend>) {
      PoolContext context(ws.stream());
      job.RunOnGpu(context);
    } else {
      auto &threads = ws.GetThreadPool();
      for (size_t i = 0; i < job.size(); i++) threads.AddWork([&job, i](int) { job.RunOnCpu(i); });
      threads.RunAll();
    }
  }

 private:
  struct State {
    int64_t seed, next_key;
  };
  static constexpr char kStateFormat[] =
      "{\"format\": %d, \"seed\": %" PRId64 ", \"next_key\": %" PRId64 "}";

  State state_;
  Batch batch_;
};

}  // namespace daliforge_ops
