#include "kernels/draw/arguments.h"

#include <cinttypes>
#include <cstdarg>
#include <cstdio>
#include <stdexcept>

namespace daliforge_ops {
namespace {

template <class T>
std::vector<T> AllWithin(const char *name, std::vector<T> values, size_t count, double low,
                         double high) {
  if (values.size() != count) Refuse("%s needs %zu values, not %zu", name, count, values.size());
  // The limits are rounded as the values were, so that a limit itself is allowed.
  for (const T value : values) Within(name, value, static_cast<T>(low), static_cast<T>(high));
  return values;
}

}  // namespace

void Refuse(const char *format, ...) {
  va_list values;
  va_start(values, format);
  std::string message(std::vsnprintf(nullptr, 0, format, values), '\0');
  va_end(values);
  va_start(values, format);
  std::vsnprintf(message.data(), message.size() + 1, format, values);
  va_end(values);
  throw std::invalid_argument(message);
}

double Within(const char *name, double value, double low, double high) {
  if (!(value >= low && value <= high)) {
    Refuse("%s must be between %g and %g, not %g", name, low, high, value);
  }
  return value;
}

int OneOf(const char *name, const std::string &value, std::initializer_list<const char *> choices) {
  std::string known;
  int index = 0;
  for (const char *choice : choices) {
    if (value == choice) return index;
    known.append(index++ ? ", '" : "'").append(choice).append("'");
  }
  Refuse("%s '%s' is not supported: use one of %s", name, value.c_str(), known.c_str());
}

Size CheckedImageSize(int64_t height, int64_t width, int64_t channels) {
  if (channels != kChannels) {
    Refuse("images must have 3 channels (RGB) in their last dimension, not %" PRId64, channels);
  }
  if (Min(height, width) < 1 || Max(height, width) > kMaxSide) {
    Refuse("an image's height and width must be between 1 and %d, not %" PRId64 "x%" PRId64,
           kMaxSide, height, width);
  }
  return {static_cast<int>(height), static_cast<int>(width)};
}

std::vector<float> Arguments::FloatsWithin(const char *name, size_t count, double low,
                                           double high) const {
  return AllWithin(name, Floats(name), count, low, high);
}

std::vector<int64_t> Arguments::IntsWithin(const char *name, size_t count, int low,
                                           int high) const {
  return AllWithin(name, Ints(name), count, low, high);
}

Range Arguments::RangeWithin(const char *name, double low, double high) const {
  const auto ends = FloatsWithin(name, 2, low, high);
  if (ends[0] > ends[1]) Refuse("%s must be (low, high), not (%g, %g)", name, ends[0], ends[1]);
  return {ends[0], ends[1]};
}

Size Arguments::SizeWithin(const char *name, int limit) const {
  const auto sides = IntsWithin(name, 2, 1, limit);
  return {static_cast<int>(sides[0]), static_cast<int>(sides[1])};
}

Interpolation Arguments::GetInterpolation() const {
  return static_cast<Interpolation>(Choice("interpolation", {"bilinear", "bicubic", "random"}));
}

uint32_t Arguments::GetFill() const {
  const auto fill = IntsWithin("fill", kChannels, 0, 255);
  return static_cast<uint32_t>(fill[0] | fill[1] << 8 | fill[2] << 16);
}

}  // namespace daliforge_ops
