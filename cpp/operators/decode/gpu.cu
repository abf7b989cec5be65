// A kernel for each stage. A thread block takes one picture or one group.
#include "decode/chunks.h"
#include "decode/colour.h"
#include "decode/job.h"
#include "decode/passes.h"

namespace daliforge_ops::jpeg {

constexpr int kPixelThreads = 256;
// Left alone, nvcc gives the last stages so many registers that too few warps hide the loads.
#if DALIFORGE_HIP
constexpr int kBlocksAtOnce = 1, kQuadGroupsAtOnce = 1;
#elif __CUDA_ARCH__ == 750  // Turing holds only 1,024 threads.
constexpr int kBlocksAtOnce = 7, kQuadGroupsAtOnce = 4;
#else
constexpr int kBlocksAtOnce = 7, kQuadGroupsAtOnce = 6;
#endif

// As many as the batch's files have, which is usually two of the possible three.
extern __shared__ Lookup shared_lookups[];

template <int Count>
__device__ Threads Block() {
  return {int(threadIdx.x), Count};
}

__global__ void __launch_bounds__(1024) BuildLookupsKernel(const Picture *__restrict__ pictures) {
  BuildLookups(pictures[blockIdx.x], Block<1024>());
}

__global__ void __launch_bounds__(kChunksInGroup)
    SettleKernel(const Picture *__restrict__ pictures, const Group *groups) {
  __shared__ SettleMemory memory;
  const Group group = groups[blockIdx.x];
  SettleGroup(pictures[group.picture], group.index, shared_lookups, memory,
              Block<kChunksInGroup>());
}

__global__ void __launch_bounds__(kSumThreads) JoinKernel(const Picture *__restrict__ pictures) {
  __shared__ JoinMemory memory;
  JoinGroups(pictures[blockIdx.x], shared_lookups, memory, Block<kSumThreads>());
}

__global__ void __launch_bounds__(kChunksInGroup)
    IndexKernel(const Picture *__restrict__ pictures, const Group *groups) {
  const Group group = groups[blockIdx.x];
  IndexGroup(pictures[group.picture], group.index, shared_lookups, Block<kChunksInGroup>());
}

__global__ void __launch_bounds__(kSumThreads) SumDcKernel(const Picture *__restrict__ pictures) {
  __shared__ SumMemory memory;
  SumDcValues(pictures[blockIdx.x], memory, Block<kSumThreads>());
}

__global__ void __launch_bounds__(kBlocksInGroup, kBlocksAtOnce)
    BlocksKernel(const Picture *__restrict__ pictures, const Group *groups) {
  __shared__ BlockMemory memory;
  const Group group = groups[blockIdx.x];
  DecodeBlocks(pictures[group.picture], group.index, memory, Block<kBlocksInGroup>());
}

__global__ void __launch_bounds__(kBlocksInGroup, kBlocksAtOnce)
    PassesKernel(const Picture *__restrict__ pictures, const Group *groups) {
  __shared__ Coefficients coefficients;
  const Group group = groups[blockIdx.x];
  DecodePasses(pictures[group.picture], group.index, coefficients, Block<kBlocksInGroup>());
}

__global__ void __launch_bounds__(kPixelThreads, kQuadGroupsAtOnce)
    PixelsKernel(const Picture *__restrict__ pictures, const Group *groups) {
  const Group group = groups[blockIdx.x];
  WritePixels(pictures[group.picture], group.index, Block<kPixelThreads>());
}

void LaunchStages(const Launch &launch, daliforge::GpuStream stream) {
  const Picture *pictures = launch.pictures.data;
  const size_t lookups = launch.most_code_pairs * sizeof(Lookup);
  const auto run = [&](auto kernel, int64_t blocks, int threads, size_t shared, auto... groups) {
    if (blocks == 0) return;
    kernel<<<blocks, threads, shared, stream>>>(pictures, groups...);
    daliforge::CheckGpu(DALIFORGE_GPU(GetLastError)());
  };
  const int64_t files = launch.pictures.size;
  const int64_t to_index = launch.chunk_groups.size ? files : 0;
  run(BuildLookupsKernel, files, 1024, 0);
  run(SettleKernel, launch.chunk_groups.size, kChunksInGroup, lookups, launch.chunk_groups.data);
  run(JoinKernel, to_index, kSumThreads, lookups);
  run(IndexKernel, launch.chunk_groups.size, kChunksInGroup, lookups, launch.chunk_groups.data);
  run(SumDcKernel, to_index, kSumThreads, 0);
  run(BlocksKernel, launch.block_groups.size, kBlocksInGroup, 0, launch.block_groups.data);
  run(PassesKernel, launch.pass_groups.size, kBlocksInGroup, 0, launch.pass_groups.data);
  run(PixelsKernel, launch.quad_groups.size, kPixelThreads, 0, launch.quad_groups.data);
}

}  // namespace daliforge_ops::jpeg
