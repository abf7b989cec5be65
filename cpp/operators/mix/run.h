// What the host asks of each device.
#pragma once

#include <daliforge/gpu_api.h>

#include "mix/pixels.h"

namespace daliforge_ops::cpu {

void RunMix(const MixItem &item, const Smoothing &smoothing);

}  // namespace daliforge_ops::cpu

namespace daliforge_ops::gpu {

// One launch, for the images and their labels.
void LaunchMix(const MixItem *items, int count, int pixels, const Smoothing &smoothing,
               daliforge::GpuStream stream);

}  // namespace daliforge_ops::gpu
