// The kernels of a resize. blockIdx.x is the frame; blockIdx.y shares its work out.
#include "common/quad.cuh"
#include "resize/run.h"

namespace daliforge_ops::gpu {

// blockIdx.x is the sweep here.
__global__ void __launch_bounds__(kThreads) PrepareSweeps(const Sweep *__restrict__ sweeps) {
  const Sweep sweep = sweeps[blockIdx.x];
  const int index = blockIdx.y * kThreads + threadIdx.x;
  if (index < sweep.axis.count) sweep.Prepare(index);
}

OPS_DEVICE void Accumulate(uint32_t pixel, int weight, int *sums) {
  DALIFORGE_UNROLL
  for (int c = 0; c < kChannels; c++) sums[c] += ChannelOf(pixel, c) * weight;
}

// Four pixels side by side, which share their weights.
OPS_DEVICE void SweepDown(const Sweep &sweep, int x, int y) {
  const Span span = sweep.spans[y];
  const int *weights = sweep.weights + y * sweep.weight_pitch;
  int sums[kQuad * kChannels];
  DALIFORGE_UNROLL
  for (int &sum : sums) sum = kWeightedZero;
#pragma unroll 2
  for (int k = 0; k < span.count; k++) {
    const PackedQuad quad = LoadQuad(sweep.source, x, span.first + k);
    DALIFORGE_UNROLL
    for (int i = 0; i < kQuad; i++) Accumulate(quad.pixel[i], weights[k], sums + i * kChannels);
  }
  DALIFORGE_UNROLL
  for (int &sum : sums) sum = WeightedLevel(sum);
  const int count = Min(sweep.source.width - x, int{kQuad});
  StoreBytes(sums, sweep.target, {y * sweep.target_stride + x * kChannels, 0, count});
}

// For rows y to y + 3.
OPS_DEVICE void AddSingly(const Image &source, Span span, const int *weights, int y, int *sums) {
  const uint8_t *rows[kQuad];
  DALIFORGE_UNROLL
  for (int i = 0; i < kQuad; i++) rows[i] = source.At(0, Min(y + i, source.height - 1));
#pragma unroll 2
  for (int k = 0; k < span.count; k++) {
    const int offset = (span.first + k) * source.pixel_stride;
    DALIFORGE_UNROLL
    for (int i = 0; i < kQuad * kChannels; i++) {
      sums[i] += rows[i / 3][offset + i % 3 * source.channel_stride] * weights[k];
    }
  }
}

// Where an image shrinks much, a warp's pixels lie far apart, and each load is costly.
constexpr int kManyWeights = 16;

// The same, with a third of the loads. Pixels beyond the span meet only weights of zero.
OPS_DEVICE void AddInQuads(const Image &source, Span span, const int *weights, int y, int *sums) {
#pragma unroll 1
  for (int k = 0; k < span.count; k += kQuad) {
    const int4 four = *reinterpret_cast<const int4 *>(weights + k);
    const int own[] = {four.x, four.y, four.z, four.w};
    DALIFORGE_UNROLL
    for (int row = 0; row < kQuad; row++) {
      const PackedQuad quad = LoadQuad(source, span.first + k, Min(y + row, source.height - 1));
      DALIFORGE_UNROLL
      for (int i = 0; i < kQuad; i++) Accumulate(quad.pixel[i], own[i], sums + row * kChannels);
    }
  }
}

// Four pixels one above the other, which share their weights.
OPS_DEVICE void SweepAcross(const Sweep &sweep, int x, int y) {
  const Image &source = sweep.source;
  const Span span = sweep.spans[x];
  const int *weights = sweep.weights + x * sweep.weight_pitch;
  int sums[kQuad * kChannels];
  DALIFORGE_UNROLL
  for (int &sum : sums) sum = kWeightedZero;
  if (sweep.weight_pitch >= kManyWeights) {
    AddInQuads(source, span, weights, y, sums);
  } else {
    AddSingly(source, span, weights, y, sums);
  }
  uint8_t *target = sweep.target + (y * sweep.target_stride + x * kChannels);
  DALIFORGE_UNROLL
  for (int i = 0; i < kQuad * kChannels; i++) {
    if (y + i / 3 < source.height) {
      target[i / 3 * sweep.target_stride + i % 3] = WeightedLevel(sums[i]);
    }
  }
}

// `sweeps` points at the first frame's first or second sweep.
__global__ void __launch_bounds__(kThreads) RunSweeps(const Sweep *__restrict__ sweeps) {
  const Sweep sweep = sweeps[2 * blockIdx.x];
  const int across = sweep.horizontal ? sweep.Width() : DivideUp(sweep.Width(), kQuad);
  const int down = sweep.horizontal ? DivideUp(sweep.Height(), kQuad) : sweep.Height();
#pragma unroll 1
  for (int i = blockIdx.y * kThreads + threadIdx.x; i < across * down; i += gridDim.y * kThreads) {
    const int y = static_cast<uint32_t>(i) / across, x = i - y * across;
    if (sweep.horizontal) {
      SweepAcross(sweep, x, y * kQuad);
    } else {
      SweepDown(sweep, x * kQuad, y);
    }
  }
}

void LaunchResize(const Sweep *sweeps, const ResizeLaunch &launch, daliforge::GpuStream stream) {
  const dim3 grid(2 * launch.frames, DivideUp(launch.longest_axis, kThreads));
  PrepareSweeps<<<grid, kThreads, 0, stream>>>(sweeps);
  for (int k = 0; k < 2; k++) {
    daliforge::CheckGpu(DALIFORGE_GPU(GetLastError)());
    RunSweeps<<<GridFor(launch.frames, launch.most_pixels[k]), kThreads, 0, stream>>>(sweeps + k);
  }
}

}  // namespace daliforge_ops::gpu
