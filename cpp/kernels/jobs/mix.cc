#include "kernels/jobs/mix.h"

#include <algorithm>

#include "kernels/cpu/run.h"
#include "kernels/gpu/runtime.h"

namespace daliforge_ops {

void MixJob::RunOnCpu(size_t frame) const { cpu::RunMix(items_[frame], smoothing_); }

void MixJob::RunOnGpu(GpuContext &context) const {
  if (items_.empty()) return;
  const size_t bytes = items_.size() * sizeof(MixItem);
  auto *device = reinterpret_cast<MixItem *>(context.DeviceMemory(bytes));
  auto *host = reinterpret_cast<MixItem *>(context.HostMemory(bytes));
  std::copy(items_.begin(), items_.end(), host);
  gpu::Check(gpu::CopyToDevice(device, host, bytes, context.stream()));
  const Image &image = items_.front().own;
  gpu::Check(gpu::LaunchMix(device, static_cast<int>(items_.size()), image.height * image.width,
                            smoothing_, context.stream()));
}

}  // namespace daliforge_ops
