// Huffman look-up tables, and reading symbols with them.
#pragma once

#include "common/portable.h"
#include "decode/picture.h"

namespace daliforge_ops::jpeg {

// A step is what a symbol does, in 16 bits: the bits that it takes with its value (5), how far it
// moves along the zig-zag (7), and the size of its value (4). The upper half of a `quick` entry
// is the step over two symbols where both codes fit, and else the same step again. An entry of
// zero means that the code is longer than kQuickBits.
constexpr uint32_t kEndOfBlock = 64;

DALIFORGE_INLINE uint32_t Step(uint32_t bits, uint32_t advance, uint32_t size) {
  return bits | advance << 5 | size << 12;
}
DALIFORGE_INLINE uint32_t BitsOf(uint32_t step) { return step & 31; }
DALIFORGE_INLINE uint32_t AdvanceOf(uint32_t step) { return step >> 5 & 127; }
DALIFORGE_INLINE uint32_t SizeOf(uint32_t step) { return step >> 12 & 15; }
DALIFORGE_INLINE uint32_t LengthOf(uint32_t step) { return BitsOf(step) - SizeOf(step); }

// The signed value that follows the code at the top of `window`.
DALIFORGE_INLINE int ValueOf(uint32_t step, uint32_t window) {
  const int mask = (1 << SizeOf(step)) - 1, field = window >> (32 - BitsOf(step)) & mask;
  return field > mask >> 1 ? field : field - mask;
}

// The step for the code at the top of `window`, which has `length` bits or more.
DALIFORGE_INLINE uint32_t Search(const Canonical &code, bool is_ac, uint32_t window,
                                 uint32_t length) {
  const Symbol found = code.Find(window, length);
  const uint32_t size = found.size, run = found.run;
  return Step(found.length + size, !is_ac || size || run == 15 ? run + 1 : kEndOfBlock, size);
}

DALIFORGE_INLINE uint32_t QuickEntry(const Canonical *pair, bool is_ac, uint32_t window) {
  const uint32_t first = Search(pair[is_ac], is_ac, window, 1);
  if (LengthOf(first) > kQuickBits) return 0;
  const uint32_t second = Search(pair[1], true, window << BitsOf(first), 1);
  const bool both =
      AdvanceOf(first) < kEndOfBlock && BitsOf(first) + LengthOf(second) <= kQuickBits;
  const uint32_t two =
      Step(BitsOf(first) + BitsOf(second), AdvanceOf(first) + AdvanceOf(second), 0);
  return first | (both ? two : first) << 16;
}

// Stage 1, for each picture.
DALIFORGE_INLINE void BuildLookups(const Picture &picture, Threads threads) {
  const int tables = 2 * picture.header.code_pairs;
  const Code(*codes)[2] = picture.prepared->header.codes;
  Lookup *lookups = picture.lookups;
  if (threads.index == 0) *picture.damaged = !picture.complete;
  Share(threads, tables * 256, [&](int i) {
    const int table = i >> 8;
    lookups[table / 2].canonical[table % 2].symbols[i & 255] =
        codes[table / 2][table % 2].symbols[i & 255];
  });
  Share(threads, tables, [&](int table) {
    lookups[table / 2].canonical[table % 2].SetLengths(codes[table / 2][table % 2]);
  });
  threads.Sync();
  Share(threads, tables << kQuickBits, [&](int i) {
    const uint32_t table = i >> kQuickBits, bits = i & ((1 << kQuickBits) - 1);
    Lookup &lookup = lookups[table / 2];
    lookup.quick[table % 2][bits] =
        QuickEntry(lookup.canonical, table % 2, bits << (32 - kQuickBits));
  });
}

// Into the group's own memory. The threads must meet before they use them.
DALIFORGE_INLINE void FetchLookups(const Picture &picture, Lookup *lookups, Threads threads) {
  const auto *from = reinterpret_cast<const Words<4> *>(picture.lookups);
  Share(threads, picture.header.code_pairs * int{sizeof(Lookup) / 16},
        [&](int i) { reinterpret_cast<Words<4> *>(lookups)[i] = from[i]; });
}

// Reads a scan from any bit on. It loads one word ahead, so that a GPU need not wait for it.
class BitReader {
 public:
  DALIFORGE_INLINE BitReader(const uint32_t *scan, uint32_t bit)
      : scan_(scan), bit_(bit), high_(Swapped(Load(0))), low_(Swapped(Load(1))), ahead_(Load(2)) {}

  DALIFORGE_INLINE uint32_t bit() const { return bit_; }

  // The next 32 bits.
  DALIFORGE_INLINE uint32_t Window() const {
#if DALIFORGE_ON_GPU
    return __funnelshift_l(low_, high_, bit_);
#else
    return (uint64_t{high_} << 32 | low_) << bit_ % 32 >> 32;
#endif
  }

  // By at most 32 bits.
  DALIFORGE_INLINE void Skip(uint32_t bits) {
    const uint32_t before = bit_;
    bit_ += bits;
    if ((before ^ bit_) & 32) {
      high_ = low_;
      low_ = Swapped(ahead_);
      ahead_ = Load(2);
    }
  }

 private:
  DALIFORGE_INLINE uint32_t Load(int later) const {
#if DALIFORGE_ON_GPU
    return __ldg(scan_ + bit_ / 32 + later);
#else
    return reinterpret_cast<const Words<1> *>(scan_)[bit_ / 32 + later].word[0];
#endif
  }

  static DALIFORGE_INLINE uint32_t Swapped(uint32_t word) {
#if defined(__CUDA_ARCH__)
    return __byte_perm(word, 0, 0x0123);
#else
    return __builtin_bswap32(word);
#endif
  }

  const uint32_t *scan_;
  uint32_t bit_, high_, low_, ahead_;
};

// Hides from the compiler what it knows about a value.
DALIFORGE_INLINE int Opaque(int value) {
#if OPS_HAS_PTX
  asm("" : "+r"(value));
#endif
  return value;
}

// Passes over whole blocks without decoding their values. It never stalls: from any bit and in
// any slot, each step moves along both the scan and the zig-zag.
struct Walker {
  static constexpr uint32_t kAll = ~0u;

  const uint32_t *scan;
  const Lookup *lookups;
  uint32_t code_pair_of_slot, slots;

  // Moves `at` to the first block that starts at or after bit `end`, or over `most` blocks, and
  // returns their number. Calls on_block(cursor, DC step, window) at the start of each.
  template <class OnBlock>
  DALIFORGE_INLINE uint32_t Walk(Cursor &at, uint32_t end, uint32_t most,
                                 const OnBlock &on_block) const {
    if (at.bit >= end || most == 0) return 0;
    BitReader reader(scan, at.bit);
    // `room` is what is left of the zig-zag, in the place that the advance has in a step.
    constexpr int kWhole = kEndOfBlock << 5, kAdvance = 127 << 5;
    int room = kWhole;
    uint32_t slot = at.slot, start = at.bit, blocks = 0;
    uint32_t pair = PairOf(slot), table = pair;
    // One loop for all blocks, or each thread would wait for the longest block in its warp. It
    // chooses values, because the compiler would make two loops of a branch.
    do {
      const uint32_t window = reader.Window();
      uint32_t step = At<uint32_t>(table + 4 * (window >> (32 - kQuickBits)));
      if (step == 0) {
        const bool is_ac = room != kWhole;
        step = Search(At<Lookup>(pair).canonical[is_ac], is_ac, window, kQuickBits + 1) * 0x10001;
      }
      if (room == kWhole) on_block(Cursor{start, slot}, step, window);
      step = int(step & kAdvance) < room ? step >> 16 : step;
      reader.Skip(BitsOf(step));
      room -= step & kAdvance;
      const bool ended = room <= 0;
      const uint32_t next_slot = slot + 1 == slots ? 0 : slot + 1;
      pair = ended ? PairOf(next_slot) : pair;
      table = ended ? pair : pair + uint32_t{sizeof lookups->quick[0]};
      slot = ended ? next_slot : slot;
      start = ended ? reader.bit() : start;
      room = Opaque(ended ? kWhole : room);
      blocks += ended;
    } while (start < end && (most == kAll || blocks != most));
    at = {start, slot};
    return blocks;
  }

  DALIFORGE_INLINE uint32_t Walk(Cursor &at, uint32_t end, uint32_t most = kAll) const {
    return Walk(at, end, most, [](Cursor, uint32_t, uint32_t) {});
  }

  // A slot's Lookup, as an offset in bytes.
  DALIFORGE_INLINE uint32_t PairOf(uint32_t slot) const {
    return (code_pair_of_slot >> 2 * slot & 3) * uint32_t{sizeof(Lookup)};
  }

  template <class T>
  DALIFORGE_INLINE const T &At(uint32_t offset) const {
    return *reinterpret_cast<const T *>(reinterpret_cast<const char *>(lookups) + offset);
  }
};

}  // namespace daliforge_ops::jpeg
