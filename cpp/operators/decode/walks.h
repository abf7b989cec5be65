// The host's walks over one restart segment of each kind of scan.
//
// How many bits a block takes in a refining scan depends on which of its coefficients are nonzero
// already, so no thread can start in the middle. It does not depend on their values. The walks
// therefore keep only a mask of 64 bits for each block, and note where each block starts.
//
// Their speed is that of the chain from one code to the next, which is kept short. `ahead` has just
// enough bits to look the next code up, while the whole window is loaded beside that.
#pragma once

#include <algorithm>

#include "decode/parser.h"
#include "decode/prepare.h"

namespace daliforge_ops::jpeg {

#define WALK_INLINE inline __attribute__((always_inline))
#define WALK_RARELY(condition) __builtin_expect(bool(condition), 0)

// What a symbol does. All zeros means that its code is long or invalid.
struct alignas(4) Move {
  static constexpr int kEndOfBand = 128;

  int8_t bits;      // that it takes; when refining, less its run
  uint8_t advance;  // along the zig-zag, or kEndOfBand plus the bits of the number of blocks
  uint16_t value;   // DC: its size. AC: whether there is one. When refining: 1 << its run.
};

enum class Coding { kDc, kSequential, kFirst, kRefining };

class Moves {
 public:
  static constexpr int kQuickBits = 10;

  void Build(const Code &code, Coding coding, int shift) {
    coding_ = coding;
    shift_ = shift;
    code_.SetLengths(code);
    std::copy_n(code.symbols, 256, code_.symbols);
    Move *next = quick_;
    const uint8_t *symbol = code.symbols;
    for (uint32_t length = 1; length <= kQuickBits; length++) {
      for (int i = 0; i < code.counts[length - 1]; i++, symbol++) {
        const Move move = MoveOf({length, uint32_t(*symbol >> 4), *symbol & 15u});
        next = std::fill_n(next, 1 << (kQuickBits - length), move);
      }
    }
    std::fill(next, std::end(quick_), Move{});
  }

  WALK_INLINE const Move &Quick(uint64_t ahead) const { return quick_[ahead >> (64 - kQuickBits)]; }
  WALK_INLINE Move Slow(uint64_t window) const {
    return MoveOf(code_.Find(window >> 32, 1));
  }
  const Canonical &code() const { return code_; }

 private:
  Move MoveOf(Symbol symbol) const {
    const auto [length, run, size] = symbol;
    const auto move = [](int bits, int advance, int value) {
      return Move{int8_t(bits), uint8_t(advance), uint16_t(value)};
    };
    if (length == kInvalidLength) return {};
    if (coding_ == Coding::kDc) return move(length + size, 1, size);
    if (size == 0 && run < 15) {
      const int more = coding_ == Coding::kSequential ? 0 : run;
      return move(length + more, Move::kEndOfBand + more, 0);
    }
    if (coding_ != Coding::kRefining) {
      return size + shift_ > 15 ? Move{} : move(length + size, run + 1, size != 0);
    }
    if (size == 0) return move(length - run, 16, 0);
    return size == 1 ? move(length + 1 - run, run + 1, 1 << run) : Move{};
  }

  Move quick_[1 << kQuickBits];
  Canonical code_;
  Coding coding_;
  int shift_;
};

// A place in a restart segment. A block that starts before its end stays within the padding.
struct Place {
  const uint8_t *bytes;
  uint64_t bit, end, ahead;

  Place(const uint8_t *bytes, uint32_t bit, uint32_t end)
      : bytes(bytes), bit(bit), end(end), ahead(Window()) {}

  // The next 57 bits or more.
  WALK_INLINE uint64_t Window() const {
    uint64_t word;
    std::memcpy(&word, bytes + bit / 8, sizeof word);
    return __builtin_bswap64(word) << bit % 8;
  }

  // Returns the window from before the move, or sets the move to zeros.
  WALK_INLINE uint64_t Take(const Moves &moves, Move &move) {
    const uint64_t window = Window();
    move = moves.Quick(ahead);
    if (WALK_RARELY(!move.advance)) move = moves.Slow(window);
    ahead = window << move.bits;
    bit += move.bits;
    return window;
  }
};

// The blocks that an end of band covers, its own included.
WALK_INLINE uint32_t BlocksEnded(Move move, uint64_t window) {
  const uint32_t least = 1u << (move.advance - Move::kEndOfBand);
  return least | (window >> (64 - move.bits) & (least - 1));
}

// Passes over one block's first bits of a band. Returns the blocks that are done, or 0 for damage.
WALK_INLINE uint32_t PassBand(Place &place, const Moves &moves, int first, int last,
                              uint64_t &mask) {
  for (int k = first - 1;;) {
    Move move;
    const uint64_t window = place.Take(moves, move);
    if (WALK_RARELY(!move.advance)) return 0;
    k += move.advance;
    mask |= uint64_t{move.value} << (k & 63);
    if (k < last) continue;
    return move.advance >= Move::kEndOfBand ? BlocksEnded(move, window) : k == last || !move.value;
  }
}

// Each walk takes the blocks from `block` to `end` in the scan's order, and is false for damage.

inline bool WalkFirstBits(Place place, const Scan &scan, const Moves &moves, size_t block,
                          size_t end, uint64_t *masks, uint32_t *starts) {
  const int first = scan.first, last = scan.last;
  while (block < end) {
    if (WALK_RARELY(place.bit >= place.end)) return false;
    starts[block] = place.bit | kHasCodes;
    uint64_t mask = masks[block];
    const uint32_t done = PassBand(place, moves, first, last, mask);
    masks[block] = mask;
    if (WALK_RARELY(!done)) return false;
    block += done;
  }
  return place.bit <= place.end;
}

// Of the set bits of `mask`, the one that has as many below it as the only bit of `one` has.
template <bool kDeposits>
WALK_INLINE uint64_t Select(uint64_t mask, uint64_t one) {
#if defined(__x86_64__)
  if constexpr (kDeposits) {
    uint64_t chosen;
    asm("pdep %2, %1, %0" : "=r"(chosen) : "r"(one), "r"(mask));
    return chosen;
  }
#endif
  for (; one > 1; one >>= 1) mask &= mask - 1;
  return mask & -mask;
}

// A symbol's run counts only zeros, and each nonzero coefficient on the way takes one bit.
template <bool kDeposits>
inline bool WalkRefinements(Place place, const Scan &scan, const Moves &moves, size_t block,
                            size_t end, uint64_t *masks, uint32_t *starts) {
  const int64_t first = scan.first, last = scan.last;
  const uint64_t band = (~uint64_t{0} << first) & (~uint64_t{0} >> (63 - last));
  while (block < end) {
    if (WALK_RARELY(place.bit >= place.end)) return false;
    starts[block] = place.bit | kHasCodes;
    uint64_t mask = masks[block], zeros = ~mask & band;
    uint32_t done = 1;
    for (int64_t k = first; k <= last;) {
      const uint64_t window = place.Window();
      Move move = moves.Quick(place.ahead);
      uint64_t one = move.value, kept = ~uint64_t{0};
      if (!one) {
        if (WALK_RARELY(!move.advance)) move = moves.Slow(window);
        if (move.advance >= Move::kEndOfBand) {
          done = BlocksEnded(move, window);
          place.bit += move.bits + __builtin_popcountll((mask & band) >> k);
          break;
        }
        if (!move.advance) return false;
        one = uint64_t{1} << (move.advance - 1);
        if (!move.value) kept = 0;
      }
      const uint64_t target = Select<kDeposits>(zeros, one);
      if (WALK_RARELY(!target)) return false;
      const int64_t at = __builtin_ctzll(target), bits = move.bits - k + at;
      mask |= target & kept;
      zeros &= ~(target ^ (target - 1));
      k = at + 1;
      place.bit += bits;
      place.ahead = window << (bits & 63);
      if (WALK_RARELY(bits > 57 - Moves::kQuickBits)) place.ahead = place.Window();
    }
    masks[block++] = mask;
    for (const size_t stop = std::min(block + done - 1, end); block < stop; block++) {
      if (WALK_RARELY(place.bit > place.end)) return false;
      starts[block] = place.bit | kHasOnlyCorrections;
      place.bit += __builtin_popcountll(masks[block] & band);
    }
    if (WALK_RARELY(place.bit > place.end)) return false;
    place.ahead = place.Window();
  }
  return true;
}

// For the first bits of DC coefficients, and for a sequential scan, in which AC ones follow each.
// `moves` has a DC and an AC table for each member.
inline bool WalkDc(Place place, const Scan &scan, const Moves (*moves)[2], size_t block, size_t end,
                   uint16_t *levels, uint32_t *starts) {
  const bool is_sequential = scan.last > 0;
  uint32_t level[3] = {};
  while (block < end) {
    for (int i = 0; i < scan.members; i++) {
      for (int left = scan.member[i].across * scan.member[i].down; left; left--, block++) {
        if (WALK_RARELY(place.bit >= place.end)) return false;
        Move move;
        const uint64_t window = place.Take(moves[i][0], move);
        if (WALK_RARELY(!move.advance)) return false;
        const uint32_t all = (1u << move.value) - 1, field = window >> (64 - move.bits) & all;
        levels[block] = level[i] += field - (field > all >> 1 ? 0 : all);
        if (!is_sequential) continue;
        starts[block] = place.bit | kHasCodes;
        uint64_t unused = 0;
        if (WALK_RARELY(!PassBand(place, moves[i][1], 1, 63, unused))) return false;
      }
    }
  }
  return place.bit <= place.end;
}

// Each block has one bit.
inline bool WalkDcRefinements(Place place, size_t block, size_t end, uint16_t *levels) {
  const size_t count = std::min<size_t>(end - block, place.end - place.bit);
  const uint8_t *const bytes = place.bytes + place.bit / 8;
  for (size_t i = 0; i < count; i++) levels[block + i] = bytes[i / 8] >> (7 - i % 8) & 1;
  return block + count == end;
}

}  // namespace daliforge_ops::jpeg
