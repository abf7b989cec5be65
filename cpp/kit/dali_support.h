// DALI's element types, thread pool and memory pools, in the kit's terms.
#pragma once

#include <daliforge/compat.h>
#include <daliforge/detail/instance.h>

#include "dali/core/mm/memory.h"

namespace daliforge::detail {

using dali::CPUBackend;
using dali::GPUBackend;
using dali::MixedBackend;
using DaliType = dali::DALIDataType;

// In the order of DType.
constexpr DaliType kDaliTypes[] = {
    DaliType::DALI_NO_TYPE, DaliType::DALI_BOOL,   DaliType::DALI_UINT8,   DaliType::DALI_UINT16,
    DaliType::DALI_UINT32,  DaliType::DALI_UINT64, DaliType::DALI_INT8,    DaliType::DALI_INT16,
    DaliType::DALI_INT32,   DaliType::DALI_INT64,  DaliType::DALI_FLOAT16, DaliType::DALI_FLOAT,
    DaliType::DALI_FLOAT64};

inline DaliType ToDali(DType type) {
  Require(type != DType::kBfloat16, "DALI has no bfloat16: use float16 or float32 in a pipeline");
  return kDaliTypes[static_cast<int>(type)];
}

// DALI's arguments hold only floats, so `fn` gives a double's bits in an argument of this name.
inline std::string ExactName(const Field &field) { return Printed("%s_float64", field.name); }

inline DType FromDali(DaliType type) {
  for (const DaliType &known : kDaliTypes) {
    if (known == type) return static_cast<DType>(&known - kDaliTypes);
  }
  return DType::kUnknown;
}

inline Numbers NumbersOf(const dali::TensorList<CPUBackend> &list, int sample) {
  return {FromDali(list.type()), list.raw_tensor(sample), list.shape().tensor_size(sample)};
}

class PoolCpu final : public Cpu {
 public:
  explicit PoolCpu(dali::Workspace &ws) : ws_(ws) {}

 private:
  void Spread(int64_t count, Task task, const void *work) override {
    auto &threads = ws_.GetThreadPool();
    for (int64_t i = 0; i < count; i++) threads.AddWork([=](int) { task(work, i); });
    threads.RunAll();
  }

  dali::Workspace &ws_;
};

// Memory from DALI's pools, which take it back once the stream has passed this point.
class PoolGpu final : public Gpu {
 public:
  explicit PoolGpu(cudaStream_t stream) : stream_(stream) { IgnoreOthersCaptures(); }

  GpuStream stream() const override { return stream_; }
  Cpu &host() override { return host_; }

 private:
  template <class Kind>
  void *Allocate(size_t bytes, cudaStream_t first_use) {
    if (bytes == 0) return nullptr;
    held_.push_back(
        dali::mm::alloc_raw_async_unique<uint8_t, Kind>(bytes, first_use, stream_, 256));
    return held_.back().get();
  }
  void *DeviceBytes(size_t bytes) override {
    return Allocate<dali::mm::memory_kind::device>(bytes, stream_);
  }
  void *HostBytes(size_t bytes) override {
    return Allocate<dali::mm::memory_kind::pinned>(bytes, dali::mm::host_sync);
  }

  cudaStream_t stream_;
  CallingThread host_;
  std::vector<dali::mm::async_uptr<uint8_t>> held_;
};

}  // namespace daliforge::detail
