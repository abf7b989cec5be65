// The host's walks over the scans that have DC coefficients. Each takes one restart segment, with
// the blocks from `block` to `end` in the scan's order, and is false if it finds damage.
#pragma once

#include "decode/bits.h"
#include "decode/parser.h"
#include "decode/pass.h"

namespace daliforge_ops::jpeg {

// A block that starts before its end stays within the padding.
struct Segment {
  const uint8_t *bytes;
  uint64_t bit, end;
  uint64_t ahead = WindowAt(bytes, bit);  // has a whole code, without a wait for the next load

  // Returns the symbol, and its value's bits in `field`.
  Symbol Take(const Table &table, uint32_t &field) {
    const uint64_t window = WindowAt(bytes, bit);
    const Table::Entry &entry = table.quick[ahead >> (64 - Table::kQuickBits)];
    const Symbol symbol = table.SymbolAt(ahead >> 32);
    uint64_t bits = entry.bits;
    if (Rarely(bits == 0)) bits = symbol.length + symbol.size;
    field = window >> (64 - bits) & ((1u << symbol.size) - 1);
    ahead = window << bits;
    bit += bits;
    return symbol;
  }
};

inline bool PassSequentialBlock(Segment &segment, const Table &table) {
  for (uint32_t k = 0, unused; k < 63;) {
    const Symbol symbol = segment.Take(table, unused);
    if (!symbol.size && symbol.run < 15) return symbol.length != kInvalidLength;
    k += symbol.run + 1;
    if (k > 63 && symbol.size) return false;
  }
  return true;
}

// Each member has a DC table. In a sequential scan it has a pass too, whose starts are noted.
inline bool WalkDc(Segment segment, const Scan &scan, const Table *tables,
                   const Pass *const *passes, size_t block, size_t end, uint16_t *levels,
                   uint32_t *starts) {
  const bool is_sequential = scan.last > 0;
  uint32_t level[3] = {};
  while (block < end) {
    for (int i = 0; i < scan.members; i++) {
      for (int left = scan.member[i].across * scan.member[i].down; left; left--, block++) {
        if (segment.bit >= segment.end) return false;
        uint32_t field;
        const Symbol symbol = segment.Take(tables[i], field);
        if (symbol.length == kInvalidLength) return false;
        const uint32_t all = (1u << symbol.size) - 1;
        levels[block] = level[i] += field - (field > all >> 1 ? 0 : all);
        if (!is_sequential) continue;
        starts[block] = segment.bit;
        if (!PassSequentialBlock(segment, passes[i]->table)) return false;
      }
    }
  }
  return segment.bit <= segment.end;
}

// Each block has one bit.
inline bool WalkDcRefinements(Segment segment, size_t block, size_t end, uint16_t *levels) {
  const size_t count = daliforge::Min<size_t>(end - block, segment.end - segment.bit);
  const uint8_t *const bytes = segment.bytes + segment.bit / 8;
  size_t i = 0;
  for (; i + 4 <= count; i += 4) {  // The product has each of four bits at the foot of a level.
    const uint64_t four =
        (bytes[i / 8] >> (~i & 4) & 15) * uint64_t{0x8000400020001} >> 3 & 0x1000100010001;
    std::memcpy(levels + block + i, &four, sizeof four);
  }
  for (; i < count; i++) levels[block + i] = bytes[i / 8] >> (7 - i % 8) & 1;
  return block + count == end;
}

}  // namespace daliforge_ops::jpeg
