// The three box sweeps of one axis of a blur. Pixels beyond the border repeat it.
#pragma once

#include "augment/run.h"
#include "common/quad.cuh"

namespace daliforge_ops::gpu {

OPS_DEVICE void BlurPixel(const Image &from, const BoxFilter &box, bool along_rows, int x, int y,
                          uint8_t *to) {
  const auto tap = [&](int k) {
    return along_rows ? from.Packed(Clamp(x + k, 0, from.width - 1), y)
                      : from.Packed(x, Clamp(y + k, 0, from.height - 1));
  };
  uint32_t inner[kChannels] = {};
#pragma unroll 1
  for (int k = -box.radius; k <= box.radius; k++) {
    const uint32_t pixel = tap(k);
    DALIFORGE_UNROLL
    for (int c = 0; c < kChannels; c++) inner[c] += ChannelOf(pixel, c);
  }
  const uint32_t before = tap(-box.radius - 1), after = tap(box.radius + 1);
  DALIFORGE_UNROLL
  for (int c = 0; c < kChannels; c++) {
    to[(y * from.width + x) * kChannels + c] =
        box.Average(inner[c], ChannelOf(before, c) + ChannelOf(after, c));
  }
}

// A block takes whole rows or whole columns, so its three sweeps depend on no other block's.
OPS_DEVICE void BlurLines(const Pass &pass, int block, int blocks) {
  const bool along_rows = pass.sampler == Sampler::kBlurRows;
  Image from = pass.source;
  const int lines = along_rows ? from.height : from.width;
  const int share = Max(DivideUp(lines, blocks), along_rows ? 1 : 8), first = block * share;
  const int count = Min(share, lines - first);
  if (count <= 0) return;
  const int height = along_rows ? count : from.height, width = along_rows ? from.width : count;
#pragma unroll 1
  for (int sweep = 0; sweep < kBlurSweeps; sweep++) {
    uint8_t *to = sweep % 2 ? pass.spare : pass.target;
#pragma unroll 1
    for (int i = threadIdx.x; i < height * width; i += kThreads) {
      const int y = i / width, x = i - y * width;
      BlurPixel(from, pass.box, along_rows, along_rows ? x : first + x, along_rows ? first + y : y,
                to);
    }
    __syncthreads();
    from = DenseImage(to, from.height, from.width);
  }
}

}  // namespace daliforge_ops::gpu
