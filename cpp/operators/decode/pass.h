// What a file of several scans has for each scan of a component's AC coefficients.
#pragma once

#include "decode/canonical.h"

namespace daliforge_ops::jpeg {

// A Huffman table that the host builds, and both devices read.
struct Table {
  static constexpr int kQuickBits = 9;
  static constexpr int16_t kUnusual = -1;

  struct alignas(4) Entry {
    int16_t reach;  // for the host: 1 << the run of a value, 0 if one block ends, or kUnusual
    uint8_t bits;   // of the code and its value, or 0 if the code is longer than kQuickBits
    uint8_t symbol;
  };

  Entry quick[1 << kQuickBits];
  Canonical code;

  // No valid value has more than `widest` bits.
  void Build(const Code &from, int widest);

  DALIFORGE_INLINE Symbol SymbolAt(uint32_t window) const {
    const Entry entry = quick[window >> (32 - kQuickBits)];
    if (entry.bits == 0) return code.Find(window, kQuickBits + 1);
    const uint32_t symbol = entry.symbol, size = symbol & 15;
    return {entry.bits - size, symbol >> 4, size};
  }
};

struct Pass {
  uint8_t first, last, shift, refines;  // as in Scan
  Table table;

  // The bits of the largest valid value.
  int Widest() const { return refines ? 1 : 15 - shift; }
};

// A block's start in a pass is its first bit, or 0 if it has no bits there. This is added if an
// earlier block's end of band covers it.
constexpr uint32_t kHasOnlyCorrections = 1u << 31;

}  // namespace daliforge_ops::jpeg
