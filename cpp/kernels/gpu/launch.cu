#include "kernels/gpu/api.h"
// The rest needs the runtime's declarations.
#include "kernels/gpu/augment.cuh"
#include "kernels/gpu/mix.cuh"
#include "kernels/gpu/resize.cuh"

namespace daliforge_ops::gpu {
namespace {

// A row of blocks for each frame, in which a thread takes a few quads of the largest.
dim3 GridFor(int frames, int pixels) {
  return dim3(frames, Min(DivideUp(pixels, 4 * kQuad * kThreads), 1024));
}

}  // namespace

Status LaunchPasses(const TiledPass *passes, const PassLaunch &launch, const Format &format,
                    const Erasure *erasures, void *stream) {
  RunPasses<<<launch.blocks, kThreads, 0, AsStream(stream)>>>(passes, launch, format, erasures);
  return GPU_API(GetLastError)();
}

Status LaunchResize(const Sweep *sweeps, const ResizeLaunch &launch, void *stream) {
  const dim3 grid(2 * launch.frames, DivideUp(launch.longest_axis, kThreads));
  PrepareSweeps<<<grid, kThreads, 0, AsStream(stream)>>>(sweeps);
  Status status = GPU_API(GetLastError)();
  for (int k = 0; k < 2 && !status; k++) {
    const dim3 blocks = GridFor(launch.frames, launch.most_pixels[k]);
    RunSweeps<<<blocks, kThreads, 0, AsStream(stream)>>>(sweeps + k);
    status = GPU_API(GetLastError)();
  }
  return status;
}

Status LaunchMix(const MixItem *items, int count, int pixels, const Smoothing &smoothing,
                 void *stream) {
  RunMix<<<GridFor(count, pixels), kThreads, 0, AsStream(stream)>>>(items, smoothing);
  return GPU_API(GetLastError)();
}

}  // namespace daliforge_ops::gpu
