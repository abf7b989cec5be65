// blockIdx.x is the frame; blockIdx.y shares its pixels out.
#include "common/gray.h"
#include "common/quad.cuh"

namespace daliforge_ops::gpu {

__global__ void __launch_bounds__(kThreads) CopyChannels(const ChannelCopy *__restrict__ copies) {
  const ChannelCopy copy = copies[blockIdx.x];
  const int stride = gridDim.y * kThreads;
#pragma unroll 1
  for (int i = blockIdx.y * kThreads + threadIdx.x; i < copy.pixels; i += stride) copy.Copy(i);
}

void LaunchChannelCopies(const ChannelCopy *copies, int count, int most_pixels,
                         daliforge::GpuStream stream) {
  CopyChannels<<<GridFor(count, most_pixels), kThreads, 0, stream>>>(copies);
}

}  // namespace daliforge_ops::gpu
