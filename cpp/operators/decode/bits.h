// The host's operations on bits, for each set of instructions that it may have.
#pragma once

#include <cstring>

#include "common/vectors.h"

namespace daliforge_ops::jpeg {

constexpr int kWindowBits = 57;

inline __attribute__((always_inline)) bool Rarely(bool condition) {
  return __builtin_expect(condition, false);
}

// At least kWindowBits bits from this one on.
inline uint64_t WindowAt(const uint8_t *bytes, uint64_t bit) {
  uint64_t word;
  std::memcpy(&word, bytes + bit / 8, sizeof word);
  return __builtin_bswap64(word) << bit % 8;
}

struct AnyIsa {
  // Runs the work as one function, which has all the registers to itself.
  template <class Work>
  __attribute__((flatten, noinline)) static auto Apart(Work work) {
    return work();
  }

  // Of the set bits of `mask`, the one that has as many below it as the only bit of `reach` has.
  // The result is 0 if there is none or `reach` is 0, and is not all ones if `reach` is.
  static uint64_t Select(uint64_t mask, int64_t reach) {
    mask &= mask - (reach > 1);
    mask &= mask - (reach > 2);
    mask &= mask - (reach > 4);
    for (int64_t left = reach; left > 8; left >>= 1) mask &= mask - 1;
    return mask & -mask & -uint64_t{reach != 0};
  }
};

#if defined(__x86_64__)
struct Bmi : AnyIsa {
  template <class Work>
  __attribute__((target("bmi,bmi2,popcnt,movbe"), flatten, noinline)) static auto Apart(Work work) {
    return work();
  }
};

struct BmiWithDeposit : Bmi {
  static uint64_t Select(uint64_t mask, int64_t reach) {
    uint64_t chosen;
    asm("pdep %2, %1, %0" : "=r"(chosen) : "r"(reach), "r"(mask));
    return chosen;
  }
};
#endif

// Calls work(isa). The results are the same with each.
template <class Work>
void WithBestIsa(const Work &work) {
#if defined(__x86_64__)
  if (cpu::UsesAvx2() && __builtin_cpu_supports("bmi2")) {
    // Before Zen 3, AMD's processors take up to hundreds of cycles to deposit bits.
    const bool is_slow = __builtin_cpu_is("amdfam15h") || __builtin_cpu_is("amdfam17h");
    return is_slow ? work(Bmi()) : work(BmiWithDeposit());
  }
#endif
  work(AnyIsa());
}

}  // namespace daliforge_ops::jpeg
