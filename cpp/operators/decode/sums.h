// Running sums over a picture's chunks, which start again at each restart segment.
#pragma once

#include "decode/picture.h"

namespace daliforge_ops::jpeg {

// Set in a value that does not add to those before it.
constexpr uint64_t kAbsolute = uint64_t{1} << 63;

// The bits of a value that count: one number of blocks, or three DC values, 20 bits apart.
constexpr uint64_t kBlockLanes = 0xffffffff, kDcLanes = 0xffff0ffff0ffff;
constexpr int kDcLaneBits = 20;

constexpr int kSumThreads = 256;

struct SumMemory {
  uint64_t totals[2][kSumThreads];
};

DALIFORGE_INLINE uint64_t Add(uint64_t before, uint64_t value, uint64_t lanes) {
  return value & kAbsolute ? value : (before + value) & (lanes | kAbsolute);
}

// Replaces each value with the sum up to and including it.
DALIFORGE_INLINE void Accumulate(uint64_t *values, int count, uint64_t lanes, SumMemory &memory,
                                 Threads threads) {
  const int each = DivideUp(count, int{kSumThreads});
  Share(threads, kSumThreads, [&](int part) {
    uint64_t sum = 0;
    for (int i = part * each; i < Min(count, (part + 1) * each); i++) {
      sum = Add(sum, values[i], lanes);
    }
    memory.totals[0][part] = sum;
  });
  int side = 0;
  for (int distance = 1; distance < kSumThreads; distance *= 2, side ^= 1) {
    threads.Sync();
    Share(threads, kSumThreads, [&](int part) {
      const uint64_t *totals = memory.totals[side];
      memory.totals[side ^ 1][part] =
          Add(part < distance ? 0 : totals[part - distance], totals[part], lanes);
    });
  }
  threads.Sync();
  Share(threads, kSumThreads, [&](int part) {
    uint64_t sum = part ? memory.totals[side][part - 1] : 0;
    for (int i = part * each; i < Min(count, (part + 1) * each); i++) {
      values[i] = sum = Add(sum, values[i], lanes);
    }
  });
}

}  // namespace daliforge_ops::jpeg
