// blockIdx.x is the image; blockIdx.y shares its pixels out.
#include "common/quad.cuh"
#include "replay/remap.h"

namespace daliforge_ops::gpu {

__global__ void __launch_bounds__(kThreads) RunRemaps(const Remap *__restrict__ remaps) {
  const Remap remap = remaps[blockIdx.x];
  const int width = remap.size.width, pixels = width * remap.size.height;
#pragma unroll 1
  for (int i = blockIdx.y * kThreads + threadIdx.x; i < pixels; i += gridDim.y * kThreads) {
    const int y = static_cast<uint32_t>(i) / width;
    remap.Write(i - y * width, y);
  }
}

void LaunchRemaps(const Remap *remaps, int count, int most_pixels, daliforge::GpuStream stream) {
  RunRemaps<<<GridFor(count, most_pixels), kThreads, 0, stream>>>(remaps);
  daliforge::CheckGpu(DALIFORGE_GPU(GetLastError)());
}

}  // namespace daliforge_ops::gpu
