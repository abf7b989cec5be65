// The distributions of timm's recipe, over the kit's generator. They call the C library's log and
// exp, so all draws are made on the host. Those of <random> differ between standard libraries.
#pragma once

#include <daliforge/random.h>

#include <cmath>

namespace daliforge_ops {

// Keeps operators that were given one seed independent of each other.
enum class Stream : uint64_t { kAugment = 1, kResize, kMix };

struct Range {
  double low, high;
};

class Random : private daliforge::Generator {
 public:
  Random(Stream stream, int64_t seed, int64_t key)
      : Generator(static_cast<uint64_t>(stream), seed, key) {}

  using Generator::Below, Generator::Bits, Generator::Chance, Generator::Uniform;

  double Uniform(Range range) { return Uniform(range.low, range.high); }
  double LogUniform(Range range) {
    return std::exp(Uniform({std::log(range.low), std::log(range.high)}));
  }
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
};

}  // namespace daliforge_ops
