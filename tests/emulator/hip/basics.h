// The number types of AMD's manuals, and how the emulator stops.
#pragma once

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace emulator {

using u8 = uint8_t;
using u16 = uint16_t;
using u32 = uint32_t;
using u64 = uint64_t;
using i8 = int8_t;
using i16 = int16_t;
using i32 = int32_t;
using i64 = int64_t;
using f16 = _Float16;
using f32 = float;
using f64 = double;

constexpr int kLanes = 64;
constexpr u8 kPoison = 0xcd;

// The same bits as another type, cut short or extended with zeros.
template <class To, class From>
inline To As(From from) {
  To to{};
  std::memcpy(&to, &from, sizeof to < sizeof from ? sizeof to : sizeof from);
  return to;
}

template <class T>
inline T ReadAt(const u8 *bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

// Prints the message, and the instruction that was running if there is one, and aborts.
[[noreturn]] __attribute__((format(printf, 1, 2))) void Stop(const char *format, ...);

}  // namespace emulator
