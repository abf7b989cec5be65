// The last stage of augmenting: normalising, erasing and the output's format.
#pragma once

#include <daliforge/random.h>

#include "common/image.h"

namespace daliforge_ops {

enum class Type : uint8_t { kUint8, kFloat16, kFloat32 };
enum class EraseMode : uint8_t { kConst, kRand, kPixel };

DALIFORGE_INLINE int SizeOf(Type type) { return 1 << static_cast<int>(type); }

struct Format {
  Type type = Type::kUint8;
  bool planar = false;  // CHW, else HWC
  EraseMode erase_mode = EraseMode::kConst;
  float mean[kChannels] = {};   // in levels
  float scale[kChannels] = {};  // per level

  DALIFORGE_INLINE float Normalize(int level, int channel) const {
    return (static_cast<float>(level) - mean[channel]) * scale[channel];
  }
};

struct Erasure {
  Box box;
  uint32_t key[2];  // of its noise
};

// Random bits for one channel of one pixel; in kRand mode all pixels share them.
DALIFORGE_INLINE uint32_t NoiseBits(const Erasure &erasure, EraseMode mode, int x, int y,
                                    int channel) {
  const uint32_t pixel = mode == EraseMode::kPixel ? y * kMaxSide + x : 0;
  uint32_t bits = (pixel * 4 + channel) * 0x9e3779b1u + erasure.key[0];
  bits = (bits ^ bits >> 16) * 0x85ebca6bu + erasure.key[1];
  bits = (bits ^ bits >> 13) * 0xc2b2ae35u;
  return bits ^ bits >> 16;
}

// What replaces an erased value: zero, or normal noise among floats and uniform noise among bytes.
template <class T>
DALIFORGE_INLINE T Erased(const Erasure &erasure, EraseMode mode, int x, int y, int channel) {
  if (mode == EraseMode::kConst) return 0;
  const uint32_t bits = NoiseBits(erasure, mode, x, y, channel);
  constexpr bool kIsFloat = static_cast<T>(0.5) != 0;
  return kIsFloat ? static_cast<T>(daliforge::NormalFromBits(bits)) : static_cast<T>(bits >> 24);
}

}  // namespace daliforge_ops
