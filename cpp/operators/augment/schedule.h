// Shares a batch's passes out among GPU launches and blocks.
#pragma once

#include <vector>

#include "augment/run.h"

namespace daliforge_ops {

// Launch k runs the k-th pass of every frame that has one. `passes` holds frame after frame;
// they are written to `ordered` in the order that the launches refer to.
std::vector<gpu::PassLaunch> Schedule(const std::vector<Pass> &passes, gpu::TiledPass *ordered);

}  // namespace daliforge_ops
