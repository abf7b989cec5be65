// An operator's arguments, whether they come from DALI or from Python, and their checks.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <vector>

#include "kernels/draw/random.h"
#include "kernels/pixels/image.h"

namespace daliforge_ops {

// Throws std::invalid_argument, which reaches Python as ValueError.
[[noreturn]] void Refuse(const char *format, ...) __attribute__((format(printf, 1, 2)));

// Refuses a value outside [low, high], and NaN.
double Within(const char *name, double value, double low, double high);

// The position of `value` among `choices`.
int OneOf(const char *name, const std::string &value, std::initializer_list<const char *> choices);

// Refuses an image that has no pixels, is too large, or is not RGB.
Size CheckedImageSize(int64_t height, int64_t width, int64_t channels);

// A filter, or a choice of one for each use.
enum class Interpolation { kBilinear, kBicubic, kRandom };

inline Filter DrawFilter(Interpolation interpolation, Random &random) {
  const bool bicubic = interpolation == Interpolation::kRandom
                           ? random.Chance(0.5)
                           : interpolation == Interpolation::kBicubic;
  return bicubic ? Filter::kBicubic : Filter::kBilinear;
}

// Real numbers are float32 on every path, as DALI stores them, so all paths draw alike.
class Arguments {
 public:
  virtual ~Arguments() = default;
  virtual float Float(const char *name) const = 0;
  virtual int64_t Int(const char *name) const = 0;
  virtual std::string Text(const char *name) const = 0;
  virtual std::vector<float> Floats(const char *name) const = 0;
  virtual std::vector<int64_t> Ints(const char *name) const = 0;

  double Probability(const char *name) const { return Within(name, Float(name), 0, 1); }
  int Choice(const char *name, std::initializer_list<const char *> choices) const {
    return OneOf(name, Text(name), choices);
  }
  std::vector<float> FloatsWithin(const char *name, size_t count, double low, double high) const;
  std::vector<int64_t> IntsWithin(const char *name, size_t count, int low, int high) const;
  Range RangeWithin(const char *name, double low, double high) const;
  Size SizeWithin(const char *name, int limit) const;
  Interpolation GetInterpolation() const;
  uint32_t GetFill() const;
};

}  // namespace daliforge_ops
