// GPU_API(Malloc) is cudaMalloc or hipMalloc.
#pragma once

#if DALIFORGE_HIP
#if defined(__HIP__)
#include <hip/hip_runtime.h>
#else
#include <hip/hip_runtime_api.h>
#endif
#define GPU_API(name) hip##name
#else
#include <cuda_runtime_api.h>
#define GPU_API(name) cuda##name
#endif

namespace daliforge_ops::gpu {

inline GPU_API(Stream_t) AsStream(void *stream) { return static_cast<GPU_API(Stream_t)>(stream); }

}  // namespace daliforge_ops::gpu
