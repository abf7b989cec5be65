// The CUDA or HIP runtime under one set of names: DALIFORGE_GPU(Malloc) is cudaMalloc or hipMalloc.
#pragma once

#if DALIFORGE_HIP
#if defined(__HIP__)
#include <hip/hip_runtime.h>
#else
#include <hip/hip_runtime_api.h>
#endif
#define DALIFORGE_GPU(name) hip##name
#else
#include <cuda_runtime_api.h>
#define DALIFORGE_GPU(name) cuda##name
#endif

namespace daliforge {

using GpuStream = DALIFORGE_GPU(Stream_t);

// Throws std::runtime_error for a failure.
void CheckGpu(DALIFORGE_GPU(Error_t) status);

namespace detail {

bool IsCapturing(GpuStream stream);

// Without this, a wait or an allocation on the calling thread ruins a graph that another captures.
void IgnoreOthersCaptures();

// For a pipeline's threads, which allocate as they run. One without a GPU has a negative device.
inline void IgnoreOthersCapturesOnce(int device) {
  thread_local bool done = false;
  if (device >= 0 && !done) IgnoreOthersCaptures(), done = true;
}

}  // namespace detail
}  // namespace daliforge
