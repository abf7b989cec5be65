// Random numbers that depend only on the operator, its seed and the sample's key, so that no
// thread count, batch size, device or DALI release can change them.
#pragma once

#include <daliforge/portable.h>

namespace daliforge {

// A standard normal value: the inverse of its distribution function, to about 0.001. It uses only
// sums and products, because log, cos and sqrt differ in their last bits from device to device.
DALIFORGE_INLINE float NormalFromBits(uint32_t bits) {
  const float x = static_cast<float>(static_cast<int>(bits) >> 8 | 1) * 0x1p-23f;  // in (-1, 1)
  const uint32_t tail = BitCast<uint32_t>((1 - x) * (1 + x));
  const float m = BitCast<float>((tail & 0x7fffff) | 0x3f800000) - 1;
  const float log_m = m * (1.4385454f + m * (-0.67807154f + m * (0.32361048f - m * 0.08427316f)));
  const float w = static_cast<float>(127 - static_cast<int>(tail >> 23)) - log_m;  // -log2(1 - x^2)
  const float far = -1.91819e-3f + w * (1.2924041e-4f + w * (-4.1631366e-6f + w * 5.2966767e-8f));
  return x * (1.2536299f + w * (0.22585382f + w * (9.657379e-3f + w * far)));
}

// SplitMix64, started from a hash of three numbers.
class Generator {
 public:
  Generator() = default;

  DALIFORGE_INLINE Generator(uint64_t stream, int64_t seed, int64_t key) : state_(stream) {
    state_ = Bits() ^ static_cast<uint64_t>(seed);
    state_ = Bits() ^ static_cast<uint64_t>(key);
    state_ = Bits();
  }

  // An independent generator for each `index`. This one does not advance.
  DALIFORGE_INLINE Generator Fork(int64_t index) const {
    Generator fork;
    fork.state_ = ~state_ + static_cast<uint64_t>(index) * 0xd1342543de82ef95;
    fork.state_ = fork.Bits();
    return fork;
  }

  DALIFORGE_INLINE uint64_t Bits() {
    uint64_t z = state_ += 0x9e3779b97f4a7c15;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
    z = (z ^ z >> 27) * 0x94d049bb133111eb;
    return z ^ z >> 31;
  }

  // In [0, 1).
  DALIFORGE_INLINE double Uniform() { return static_cast<double>(Bits() >> 11) * 0x1p-53; }
  DALIFORGE_INLINE double Uniform(double low, double high) {
    return low + (high - low) * Uniform();
  }
  // In [0, count).
  DALIFORGE_INLINE int Below(int count) { return static_cast<int>(Uniform() * count); }
  DALIFORGE_INLINE bool Chance(double probability) { return Uniform() < probability; }
  DALIFORGE_INLINE float Normal() { return NormalFromBits(static_cast<uint32_t>(Bits())); }

 private:
  uint64_t state_ = 0;
};

}  // namespace daliforge
