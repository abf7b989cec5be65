// Random numbers that depend only on (operator, seed, sample key), so that no thread count, batch
// size, device or DALI release can change them. The distributions are spelt out here because
// those of <random> differ between standard libraries.
#pragma once

#include <cmath>
#include <cstdint>

namespace daliforge_ops {

// Keeps operators that were given one seed independent of each other.
enum class Stream : uint64_t { kAugment = 1, kResize, kMix };

struct Range {
  double low, high;
};

// SplitMix64, started from a hash of its three keys.
class Random {
 public:
  Random(Stream stream, int64_t seed, int64_t key) : state_(static_cast<uint64_t>(stream)) {
    state_ = Bits() ^ static_cast<uint64_t>(seed);
    state_ = Bits() ^ static_cast<uint64_t>(key);
    state_ = Bits();
  }

  uint64_t Bits() {
    uint64_t z = state_ += 0x9e3779b97f4a7c15;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
    z = (z ^ z >> 27) * 0x94d049bb133111eb;
    return z ^ z >> 31;
  }

  // In [0, 1).
  double Uniform() { return static_cast<double>(Bits() >> 11) * 0x1p-53; }
  double Uniform(Range range) { return range.low + (range.high - range.low) * Uniform(); }
  double LogUniform(Range range) {
    return std::exp(Uniform({std::log(range.low), std::log(range.high)}));
  }
  // In [0, count).
  int Below(int count) { return static_cast<int>(Uniform() * count); }
  bool Chance(double probability) { return Uniform() < probability; }
  double Signed(double value) { return Chance(0.5) ? -value : value; }

  double Normal() {
    const double radius = std::sqrt(-2 * std::log(1 - Uniform()));
    return radius * std::cos(2 * M_PI * Uniform());
  }

  // Beta(alpha, alpha).
  double SymmetricBeta(double alpha) {
    const double first = LogGamma(alpha);
    return 1 / (1 + std::exp(LogGamma(alpha) - first));
  }

 private:
  // The logarithm of a Gamma(shape) draw, by Marsaglia and Tsang's method for shape + 1 and a
  // power of a uniform. The draw itself would underflow for a small shape.
  double LogGamma(double shape) {
    const double d = shape + 2.0 / 3, boost = std::log(1 - Uniform()) / shape;
    while (true) {
      const double x = Normal(), root = 1 + x / std::sqrt(9 * d), v = root * root * root;
      if (v > 0 && std::log(1 - Uniform()) < x * x / 2 + d * (1 - v + std::log(v))) {
        return std::log(d * v) + boost;
      }
    }
  }

  uint64_t state_;
};

}  // namespace daliforge_ops
