// Vector instructions, chosen at run time. The loops are plain C++, compiled once for each choice.
#pragma once

#include <cstdlib>
#include <cstring>

#include "common/image.h"

namespace daliforge_ops::cpu {

// Whether the loops run as AVX2 or as the processor's baseline (SSE2, NEON). The results are the
// same; DALIFORGE_OPS_ISA=baseline chooses the latter.
inline bool UsesAvx2() {
#if defined(__x86_64__)
  static const bool chosen = [] {
    const char *wanted = std::getenv("DALIFORGE_OPS_ISA");
    return __builtin_cpu_supports("avx2") && !(wanted && std::strcmp(wanted, "baseline") == 0);
  }();
  return chosen;
#else
  return false;
#endif
}

#if defined(__x86_64__)
template <class Work>
__attribute__((target("avx2"), flatten)) void RunAsAvx2(const Work &work) {
  work();
}
#endif

template <class Work>
void Vectorised(const Work &work) {
#if defined(__x86_64__)
  if (UsesAvx2()) return RunAsAvx2(work);
#endif
  work();
}

// A pixel's channels side by side. The fourth lane holds anything.
using IntLanes = int __attribute__((vector_size(16)));
using RealLanes = double __attribute__((vector_size(32)));

DALIFORGE_INLINE IntLanes Spread(uint32_t pixel) {
  const int bits = static_cast<int>(pixel);
  return IntLanes{bits, bits, bits, bits} >> IntLanes{0, 8, 16, 24} & 255;
}

// Reads one byte past the pixel.
DALIFORGE_INLINE IntLanes SpreadAt(const uint8_t *pixel) {
  uint32_t bits;
  std::memcpy(&bits, pixel, sizeof bits);
  return Spread(bits);
}

// Copies a row to `buffer` as dense RGB.
DALIFORGE_INLINE void CopyRow(const Image &image, int y, uint8_t *buffer) {
  if (image.pixel_stride == kChannels && image.channel_stride == 1) {
    std::memcpy(buffer, image.At(0, y), image.width * kChannels);
    return;
  }
  for (int x = 0; x < image.width; x++) {
    for (int c = 0; c < kChannels; c++) {
      buffer[x * kChannels + c] = image.At(x, y)[c * image.channel_stride];
    }
  }
}

// A row as dense RGB: where it lies if it is so already, else in `buffer`.
DALIFORGE_INLINE const uint8_t *DenseRow(const Image &image, int y, uint8_t *buffer) {
  if (image.pixel_stride == kChannels && image.channel_stride == 1) return image.At(0, y);
  CopyRow(image, y, buffer);
  return buffer;
}

}  // namespace daliforge_ops::cpu
