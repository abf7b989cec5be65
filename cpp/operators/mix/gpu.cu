// The kernel of a mix. blockIdx.x is the frame; blockIdx.y shares its work out.
#include "common/quad.cuh"
#include "mix/run.h"

namespace daliforge_ops::gpu {

OPS_DEVICE void MixQuad(const MixItem &item, int x, int y) {
  const PackedQuad own = LoadQuad(item.own, x, y), partner = LoadQuad(item.partner, x, y);
  int levels[kQuad * kChannels];
  DALIFORGE_UNROLL
  for (int i = 0; i < kQuad * kChannels; i++) {
    levels[i] = MixLevel(ChannelOf(own.pixel[i / 3], i % 3), ChannelOf(partner.pixel[i / 3], i % 3),
                         item.Share(x + i / 3, y));
  }
  const int width = item.own.width;
  StoreBytes(levels, item.target, {(y * width + x) * kChannels, 0, Min(width - x, int{kQuad})});
}

__global__ void __launch_bounds__(kThreads)
    RunMix(const MixItem *__restrict__ items, const Smoothing smoothing) {
  const MixItem item = items[blockIdx.x];
  const int first = blockIdx.y * kThreads + threadIdx.x, stride = gridDim.y * kThreads;
  const int across = DivideUp(item.own.width, kQuad);
#pragma unroll 1
  for (int i = first; i < across * item.own.height; i += stride) {
    const int y = static_cast<uint32_t>(i) / across;
    MixQuad(item, (i - y * across) * kQuad, y);
  }
  if (!item.soft_labels) return;
#pragma unroll 1
  for (int i = first; i < smoothing.classes; i += stride) {
    item.soft_labels[i] = item.SoftLabel(smoothing, i);
  }
}

void LaunchMix(const MixItem *items, int count, int pixels, const Smoothing &smoothing,
               daliforge::GpuStream stream) {
  RunMix<<<GridFor(count, pixels), kThreads, 0, stream>>>(items, smoothing);
}

}  // namespace daliforge_ops::gpu
