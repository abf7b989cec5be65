// Arithmetic that gives the same bits on the CPU, in CUDA and in HIP.
//
// Everything under kernels/ must be compiled without floating-point contraction: a fused
// multiply-add rounds once where Pillow rounds twice.
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "dali/core/host_dev.h"

#define OPS_INLINE DALI_HOST_DEV inline __attribute__((always_inline))

#if defined(__CUDA_ARCH__) || defined(__HIP_DEVICE_COMPILE__)
#define OPS_UNROLL _Pragma("unroll")
#else
#define OPS_UNROLL
#endif

// NVIDIA's own instructions; other vendors' CUDA compilers get the portable code.
#if defined(__CUDA_ARCH__) && !defined(__HGGCCC__)
#define OPS_HAS_PTX 1
#else
#define OPS_HAS_PTX 0
#endif

namespace daliforge_ops {

template <class T>
OPS_INLINE T Min(T a, T b) {
  return b < a ? b : a;
}

template <class T>
OPS_INLINE T Max(T a, T b) {
  return a < b ? b : a;
}

template <class T>
OPS_INLINE T Clamp(T value, T low, T high) {
  return Min(Max(value, low), high);
}

template <class T>
OPS_INLINE T DivideUp(T value, T divisor) {
  return (value + divisor - 1) / divisor;
}

template <class T>
OPS_INLINE T RoundUp(T value, T multiple) {
  return DivideUp(value, multiple) * multiple;
}

template <class To, class From>
OPS_INLINE To BitCast(From from) {
  static_assert(sizeof(To) == sizeof(From), "a bit cast keeps the size");
  union {
    From from;
    To to;
  } bits{from};
  return bits.to;
}

// numerator / divisor for a numerator in [0, 2^17), without an integer division: the added half
// keeps the quotient further from an integer than an approximate reciprocal can move it.
OPS_INLINE int SmallQuotient(int numerator, int divisor) {
#if OPS_HAS_PTX
  float reciprocal;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(reciprocal) : "f"(static_cast<float>(divisor)));
  return static_cast<int>((numerator + 0.5f) * reciprocal);
#else
  return static_cast<int>((numerator + 0.5f) / divisor);
#endif
}

// Truncated, and clamped to [0, 255]. The value must be within the range of an int.
OPS_INLINE int ToLevel(float value) {
#if OPS_HAS_PTX
  return Min(__float2uint_rz(value), 255u);
#else
  return Clamp(static_cast<int>(value), 0, 255);
#endif
}

// The nearest float16, ties to even; what is too large becomes infinity. Free of branches, so that
// loops over it vectorise.
OPS_INLINE uint32_t HalfBits(float value) {
  const uint32_t bits = BitCast<uint32_t>(value);
  const int magnitude = Min(static_cast<int>(bits & 0x7fffffff), 0x47800000);
  // Adding this power of two leaves the float16 significand, rounded, in the lowest bits.
  const int exponent = Max(magnitude & 0x7f800000, 0x38800000);
  const int rounder = exponent + (13 << 23);
  const int significand =
      BitCast<int>(BitCast<float>(magnitude) + BitCast<float>(rounder)) - rounder;
  return (((exponent - 0x38800000) >> 13) + significand) | ((bits >> 16) & 0x8000);
}

}  // namespace daliforge_ops
