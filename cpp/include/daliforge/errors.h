// How an operator refuses its input. These functions are for the host only.
#pragma once

#include <initializer_list>

namespace daliforge {

// Throws std::invalid_argument, which reaches Python as ValueError. The format is printf's.
[[noreturn]] void Refuse(const char *format, ...) __attribute__((format(printf, 1, 2)));

// Refuses unless `condition` holds.
void Require(bool condition, const char *format, ...) __attribute__((format(printf, 2, 3)));

// Returns `value`, and refuses NaN or a value outside [low, high].
double Within(const char *name, double value, double low, double high);

// Returns the position of `value` among `choices`, and refuses any other value.
int OneOf(const char *name, const char *value, std::initializer_list<const char *> choices);

}  // namespace daliforge
