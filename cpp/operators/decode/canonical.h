// A Huffman table, in the form for finding a code's length by comparisons.
#pragma once

#include "decode/header.h"

namespace daliforge_ops::jpeg {

constexpr uint32_t kInvalidLength = 17;

struct Symbol {
  uint32_t length;     // of its code
  uint32_t run, size;  // the zeros before a value, and the value's bits
};

struct Canonical {
  uint32_t limit[18];  // by length: the first 16 bits that start with no code this short
  int offset[18];      // by length: from a code to its place among the symbols
  uint8_t symbols[256];

  // Sets all but the symbols.
  DALIFORGE_INLINE void SetLengths(const Code &from) {
    int code = 0, before = 0;
    for (int length = 0; length <= 17; length++, code *= 2) {
      const int count = length % 17 ? from.counts[length - 1] : 0;
      offset[length] = before - code;
      code += count;
      before += count;
      limit[length] = length == 17 ? 1 << 16 : code << (16 - length);
    }
  }

  // The code at the top of `window`, which has `length` bits or more. An invalid code counts as
  // symbol 0, as in libjpeg.
  DALIFORGE_INLINE Symbol Find(uint32_t window, uint32_t length) const {
    const uint32_t top = window >> 16;
    while (top >= limit[length]) length++;
    const uint32_t symbol =
        length == kInvalidLength ? 0 : symbols[int(top >> (16 - length)) + offset[length]];
    return {length, symbol >> 4, symbol & 15};
  }
};

}  // namespace daliforge_ops::jpeg
