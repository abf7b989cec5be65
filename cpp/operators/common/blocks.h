#pragma once

namespace daliforge_ops::gpu {

constexpr int kThreads = 256;  // in each block of each kernel

}  // namespace daliforge_ops::gpu
