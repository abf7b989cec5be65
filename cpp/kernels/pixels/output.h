// The last stage of augmenting: normalising, erasing and the output's format.
#pragma once

#include "kernels/pixels/image.h"

namespace daliforge_ops {

enum class Type : uint8_t { kUint8, kFloat16, kFloat32 };
enum class EraseMode : uint8_t { kConst, kRand, kPixel };

OPS_INLINE int SizeOf(Type type) { return 1 << static_cast<int>(type); }

struct Format {
  Type type = Type::kUint8;
  bool planar = false;  // CHW, else HWC
  EraseMode erase_mode = EraseMode::kConst;
  float mean[kChannels] = {};   // in levels
  float scale[kChannels] = {};  // per level

  OPS_INLINE float Normalize(int level, int channel) const {
    return (static_cast<float>(level) - mean[channel]) * scale[channel];
  }
};

struct Erasure {
  Box box;
  uint32_t key[2];  // of its noise
};

// Random bits for one channel of one pixel; in kRand mode all pixels share them.
OPS_INLINE uint32_t NoiseBits(const Erasure &erasure, EraseMode mode, int x, int y, int channel) {
  const uint32_t pixel = mode == EraseMode::kPixel ? y * kMaxSide + x : 0;
  uint32_t bits = (pixel * 4 + channel) * 0x9e3779b1u + erasure.key[0];
  bits = (bits ^ bits >> 16) * 0x85ebca6bu + erasure.key[1];
  bits = (bits ^ bits >> 13) * 0xc2b2ae35u;
  return bits ^ bits >> 16;
}

// A standard normal value: the inverse of its distribution function, to about 0.001. It uses only
// sums and products, because log, cos and sqrt differ in their last bits from device to device.
OPS_INLINE float NormalNoise(uint32_t bits) {
  const float x = static_cast<float>(static_cast<int>(bits) >> 8 | 1) * 0x1p-23f;  // in (-1, 1)
  const uint32_t tail = BitCast<uint32_t>((1 - x) * (1 + x));
  const float m = BitCast<float>((tail & 0x7fffff) | 0x3f800000) - 1;
  const float log_m = m * (1.4385454f + m * (-0.67807154f + m * (0.32361048f - m * 0.08427316f)));
  const float w = static_cast<float>(127 - static_cast<int>(tail >> 23)) - log_m;  // -log2(1 - x^2)
  const float far = -1.91819e-3f + w * (1.2924041e-4f + w * (-4.1631366e-6f + w * 5.2966767e-8f));
  return x * (1.2536299f + w * (0.22585382f + w * (9.657379e-3f + w * far)));
}

// What replaces an erased value: zero, or normal noise among floats and uniform noise among bytes.
template <class T>
OPS_INLINE T Erased(const Erasure &erasure, EraseMode mode, int x, int y, int channel) {
  if (mode == EraseMode::kConst) return 0;
  const uint32_t bits = NoiseBits(erasure, mode, x, y, channel);
  constexpr bool kIsFloat = static_cast<T>(0.5) != 0;
  return kIsFloat ? static_cast<T>(NormalNoise(bits)) : static_cast<T>(bits >> 24);
}

}  // namespace daliforge_ops
