// Small functions that give the same bits on the CPU, in CUDA and in HIP.
#pragma once

#include <stddef.h>
#include <stdint.h>

#if defined(__CUDACC__) || defined(__HIP__)
#define DALIFORGE_GPU_COMPILER 1
#define DALIFORGE_HOST_DEVICE __attribute__((host)) __attribute__((device))
#else
#define DALIFORGE_GPU_COMPILER 0
#define DALIFORGE_HOST_DEVICE
#endif

#define DALIFORGE_INLINE DALIFORGE_HOST_DEVICE inline __attribute__((always_inline))

#if defined(__CUDA_ARCH__) || defined(__HIP_DEVICE_COMPILE__)
#define DALIFORGE_ON_GPU 1
#define DALIFORGE_UNROLL _Pragma("unroll")
#else
#define DALIFORGE_ON_GPU 0
#define DALIFORGE_UNROLL
#endif

namespace daliforge {

template <class T>
DALIFORGE_INLINE T Min(T a, T b) {
  return b < a ? b : a;
}

template <class T>
DALIFORGE_INLINE T Max(T a, T b) {
  return a < b ? b : a;
}

template <class T>
DALIFORGE_INLINE T Clamp(T value, T low, T high) {
  return Min(Max(value, low), high);
}

template <class T>
DALIFORGE_INLINE T DivideUp(T value, T divisor) {
  return (value + divisor - 1) / divisor;
}

template <class T>
DALIFORGE_INLINE T RoundUp(T value, T multiple) {
  return DivideUp(value, multiple) * multiple;
}

template <class To, class From>
DALIFORGE_INLINE To BitCast(From from) {
  static_assert(sizeof(To) == sizeof(From), "a bit cast keeps the size");
  union {
    From from;
    To to;
  } bits{from};
  return bits.to;
}

// The nearest float16, ties to even; NaN and what is too large become infinity. Free of branches,
// so that loops over it vectorise.
DALIFORGE_INLINE uint32_t HalfBits(float value) {
  const uint32_t bits = BitCast<uint32_t>(value);
  const int magnitude = Min(static_cast<int>(bits & 0x7fffffff), 0x47800000);
  // Adding this power of two leaves the float16 significand, rounded, in the lowest bits.
  const int exponent = Max(magnitude & 0x7f800000, 0x38800000);
  const int rounder = exponent + (13 << 23);
  const int significand =
      BitCast<int>(BitCast<float>(magnitude) + BitCast<float>(rounder)) - rounder;
  return (((exponent - 0x38800000) >> 13) + significand) | ((bits >> 16) & 0x8000);
}

// A float16 element. It converts to and from float, in which all arithmetic is done.
struct Half {
  uint16_t bits;

  Half() = default;
  DALIFORGE_INLINE Half(float value) : bits(value == value ? HalfBits(value) : 0x7e00) {}

  DALIFORGE_INLINE operator float() const {
    const uint32_t sign = (bits & 0x8000u) << 16, magnitude = bits & 0x7fffu;
    if (magnitude < 0x400) return BitCast<float>(sign | BitCast<uint32_t>(magnitude * 0x1p-24f));
    const uint32_t bias = magnitude < 0x7c00 ? 0x38000000 : 0x70000000;
    return BitCast<float>(sign | ((magnitude << 13) + bias));
  }
};

// A bfloat16 element, which is the upper half of a float. It is rounded to the nearest, ties to
// even.
struct Bfloat16 {
  uint16_t bits;

  Bfloat16() = default;
  DALIFORGE_INLINE Bfloat16(float value) {
    const uint32_t all = BitCast<uint32_t>(value);
    bits = value == value ? (all + 0x7fff + (all >> 16 & 1)) >> 16 : 0x7fc0;
  }

  DALIFORGE_INLINE operator float() const { return BitCast<float>(uint32_t{bits} << 16); }
};

// Consecutive values that something else owns.
template <class T>
struct Span {
  T *data;
  int64_t size;

  DALIFORGE_INLINE T *begin() const { return data; }
  DALIFORGE_INLINE T *end() const { return data + size; }
  DALIFORGE_INLINE T &operator[](int64_t index) const { return data[index]; }
};

}  // namespace daliforge
