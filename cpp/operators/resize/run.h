// What the host asks of each device.
#pragma once

#include <daliforge/gpu_api.h>

#include "resize/pixels.h"

namespace daliforge_ops::cpu {

void RunSweep(const Sweep &sweep);

}  // namespace daliforge_ops::cpu

namespace daliforge_ops::gpu {

struct ResizeLaunch {
  int frames, longest_axis;
  int most_pixels[2];  // that the first and the second sweep of any frame write
};

// Two sweeps for each frame.
void LaunchResize(const Sweep *sweeps, const ResizeLaunch &launch, daliforge::GpuStream stream);

}  // namespace daliforge_ops::gpu
