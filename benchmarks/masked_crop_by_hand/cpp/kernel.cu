#include "pixels.h"

// A row of blocks for each sample, with four values for each thread of the largest.
__global__ void WriteRegions(const Region *__restrict__ regions) {
  const Region region = regions[blockIdx.y];
  const int step = gridDim.x * blockDim.x;
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < region.values; i += step) region.Write(i);
}

void Launch(const Region *regions, int count, int most_values, cudaStream_t stream) {
  WriteRegions<<<dim3(most_values / 1024 + 1, count), 256, 0, stream>>>(regions);
}
