// Arithmetic that gives the same bits on the CPU, in CUDA and in HIP.
//
// Everything here must be compiled without floating-point contraction: a fused
// multiply-add rounds once where Pillow rounds twice.
#pragma once

#include <daliforge/portable.h>

// NVIDIA's own instructions; other vendors' CUDA compilers get the portable code.
#if defined(__CUDA_ARCH__) && !defined(__HGGCCC__)
#define OPS_HAS_PTX 1
#else
#define OPS_HAS_PTX 0
#endif

namespace daliforge_ops {

using daliforge::BitCast, daliforge::Clamp, daliforge::DivideUp, daliforge::HalfBits,
    daliforge::Max, daliforge::Min, daliforge::RoundUp;

// numerator / divisor for a numerator in [0, 2^17), without an integer division: the added half
// keeps the quotient further from an integer than an approximate reciprocal can move it.
DALIFORGE_INLINE int SmallQuotient(int numerator, int divisor) {
#if OPS_HAS_PTX
  float reciprocal;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(reciprocal) : "f"(static_cast<float>(divisor)));
  return static_cast<int>((numerator + 0.5f) * reciprocal);
#else
  return static_cast<int>((numerator + 0.5f) / divisor);
#endif
}

// Truncated, and clamped to [0, 255]. The value must be within the range of an int.
DALIFORGE_INLINE int ToLevel(float value) {
#if OPS_HAS_PTX
  return Min(__float2uint_rz(value), 255u);
#else
  return Clamp(static_cast<int>(value), 0, 255);
#endif
}

}  // namespace daliforge_ops
