// Each symbol has to wait for the one before it, and no processor can predict where a block ends.
// So a step has no branch that is often in doubt, and one thread takes steps in two scans in turn.
// A third would not fit the registers of x86-64.
#include "decode/ac_walks.h"

#include <algorithm>
#include <utility>

#include "decode/bits.h"

namespace daliforge_ops::jpeg {
namespace {

constexpr size_t kBlocksInTurn = 256;  // After these, the two scans are chosen anew.
constexpr size_t kLeastLead = 32;      // A scan waits until the one before it is this far ahead.

struct Position {
  uint64_t bit, block;
  uint64_t rest;  // the coefficients of the block that are still to be passed
  uint64_t next;  // while it takes steps: the bits that the quick table needs
};

// One scan's. A symbol's run counts only zeros, and each nonzero coefficient on the way takes one
// bit. A scan that does not refine differs only in finding none.
struct Walk {
  Position at;
  const uint8_t *bytes;
  const Pass *pass;
  uint64_t *masks;  // of the component's nonzero coefficients
  uint32_t *starts;
  uint64_t band;
  uint64_t end_bit, end_block;  // of the segment
  uint64_t allowed;             // the blocks that the component's earlier scans have all passed
  uint64_t limit;               // the block at which this turn ends
  uint64_t stop;                // the earlier of those two blocks
  size_t ended;                 // the blocks from here on that an end of band covers
  size_t next_segment;
  const AcScan *scan;
  const Walk *leader;  // the component's scan before this one
  bool damaged;

  uint64_t NextBits(uint64_t bit) const { return WindowAt(bytes, bit) >> (64 - Table::kQuickBits); }

  // Passes one symbol, or is false if that is not a usual step.
  template <class Isa>
  bool Step(Position &p) const {
    if (Rarely(p.block >= stop) || Rarely(p.bit > end_bit)) return false;
    const Table::Entry &entry = pass->table.quick[p.next];
    const uint64_t mask = masks[p.block], reach = entry.reach;
    const uint64_t target = Isa::Select(p.rest & ~mask, reach);
    if (Rarely(target < reach)) return false;
    // This load does not wait for the symbol, as one from the new position would.
    const uint64_t window = WindowAt(bytes, p.bit), bits = Advance(p, entry.bits, mask, target);
    p.next = window << (bits % 64) >> (64 - Table::kQuickBits);
    if (Rarely(bits > kWindowBits - Table::kQuickBits)) p.next = NextBits(p.bit);
    return true;
  }

  // Makes the target nonzero and moves past it, or to the end of the block if there is none.
  // Returns the symbol's bits and those of the corrections.
  uint64_t Advance(Position &p, uint64_t bits, uint64_t mask, uint64_t target) const {
    const uint64_t passed = target ^ (target - 1);
    uint64_t nonzero = p.rest & mask;
    asm("" : "+r"(nonzero));  // Or the compiler waits for `passed` with both operations.
    masks[p.block] = mask | target;
    p.rest &= ~passed;
    bits += __builtin_popcountll(nonzero & passed);
    p.bit += bits;
    starts[p.block + 1] = p.bit;  // The block's last symbol leaves the right one.
#if defined(__x86_64__)
    asm("cmp $1, %0; cmovc %2, %0; adc $0, %1" : "+r"(p.rest), "+r"(p.block) : "m"(band) : "cc");
#else
    const uint64_t is_done = p.rest == 0;
    p.rest |= band & -is_done;
    p.block += is_done;
#endif
    return bits;
  }

  template <class Isa>
  void StepOverAnySymbol() {
    const uint64_t window = WindowAt(bytes, at.bit), block = at.block, mask = masks[block];
    const auto [length, run, size] = pass->table.SymbolAt(window >> 32);
    if (length == kInvalidLength || int(size) > pass->Widest()) return GiveUpSegment();
    if (!size && run < 15) {
      const uint32_t all = (1u << run) - 1;
      ended = all + (window >> (64 - length - run) & all);
      Advance(at, length + run, mask, 0);
      return;
    }
    const uint64_t target = Isa::Select(at.rest & ~mask, 1 << run);
    if (size && !target) return GiveUpSegment();
    Advance(at, length + size, mask, target);
    if (!size) masks[block] = mask;
  }

  void PassEndedBlocks() {
    const uint64_t first = at.block, end = Min(first + ended, stop);
    if (pass->refines) {
      uint64_t bit = at.bit, block = first;
      for (; block < end && bit <= end_bit; block++) {
        starts[block] = bit | kHasOnlyCorrections;
        bit += __builtin_popcountll(masks[block] & band);
      }
      at.bit = bit, at.block = block;
    } else {
      starts[first] = 0;
      at.block = end;
    }
    starts[at.block] = at.bit;
    ended -= at.block - first;
  }

  void GiveUpSegment() {
    damaged = true;
    starts[at.block] = starts[at.block + 1] = 0;
    at = {end_bit, end_block, band, 0};
  }

  void BeginSegment() {
    const std::vector<uint32_t> &bounds = scan->bounds;
    ended = 0;
    if (next_segment + 1 >= bounds.size()) {
      end_block = scan->blocks;
      return GiveUpSegment();
    }
    starts[at.block] = at.bit = bounds[next_segment];
    end_bit = bounds[++next_segment];
    end_block = Min(next_segment * scan->blocks_in_segment, scan->blocks);
  }

  // Does all that lies before the next symbol. False if the turn has ended.
  bool Settle() {
    for (;; PassEndedBlocks()) {
      if (at.bit > end_bit) GiveUpSegment();
      if (at.block < limit && at.block == end_block) BeginSegment();
      stop = Min(limit, end_block);
      if (at.block >= limit) return false;
      if (!ended) return at.next = NextBits(at.bit), true;
    }
  }

  // False if the turn has ended.
  template <class Isa>
  bool StepOrRecover(Position &p) {
    if (!Rarely(!Step<Isa>(p))) return true;
    at = p;
    const bool goes_on = Isa::Apart([this] {
      if (at.block < stop && at.bit <= end_bit) StepOverAnySymbol<Isa>();
      return Settle();
    });
    p = at;
    return goes_on;
  }

  bool IsReady() const {
    return at.block < scan->blocks && allowed >= Min(at.block + kLeastLead, scan->blocks);
  }
  float BitsLeft() const {
    return float(scan->bounds.back() - scan->bounds[0]) * (scan->blocks - at.block) / scan->blocks;
  }
  bool BeginTurn() {
    limit = Min(allowed, at.block + kBlocksInTurn);
    return Settle();
  }
};

// The copies are on the stack, where their fields need no register.
template <class Isa, size_t... kLane>
void TakeTurn(Walk *const *walks, std::index_sequence<kLane...>) {
  if (!(walks[kLane]->BeginTurn() && ...)) return;
  Isa::Apart([walks] {
    Walk lanes[] = {*walks[kLane]...};
    Position at[] = {lanes[kLane].at...};
    while ((lanes[kLane].template StepOrRecover<Isa>(at[kLane]) && ...)) {
    }
    ((*walks[kLane] = lanes[kLane], walks[kLane]->at = at[kLane]), ...);
  });
}

template <class Isa>
void Run(std::vector<Walk> &walks) {
  for (;;) {
    // The longest two, so that none is left to run alone at the end.
    Walk *chosen[2] = {};
    for (Walk &walk : walks) {
      walk.allowed =
          walk.leader ? Min(walk.leader->allowed, walk.leader->at.block) : walk.scan->blocks;
      Walk *other = walk.IsReady() ? &walk : nullptr;
      for (Walk *&one : chosen) {
        if (other && (!one || other->BitsLeft() > one->BitsLeft())) std::swap(one, other);
      }
    }
    if (!chosen[0]) return;
    chosen[1] ? TakeTurn<Isa>(chosen, std::make_index_sequence<2>())
              : TakeTurn<Isa>(chosen, std::make_index_sequence<1>());
  }
}

}  // namespace

bool WalkAcScans(const uint8_t *bytes, std::vector<AcScan> &scans) {
  std::vector<Walk> walks(scans.size());
  std::vector<uint64_t> masks[3];
  const Walk *leaders[3] = {};
  for (size_t i = 0; i < scans.size(); i++) {
    AcScan &scan = scans[i];
    Walk &walk = walks[i];
    masks[scan.component].resize(scan.blocks);
    scan.starts.resize(scan.blocks + 2);  // A walk writes ahead.
    walk.bytes = bytes;
    walk.pass = scan.pass;
    walk.masks = masks[scan.component].data();
    walk.starts = scan.starts.data();
    walk.at.rest = walk.band =
        (~uint64_t{0} << scan.pass->first) & (~uint64_t{0} >> (63 - scan.pass->last));
    walk.scan = &scan;
    walk.leader = std::exchange(leaders[scan.component], &walk);
  }
  WithBestIsa([&](auto isa) { Run<decltype(isa)>(walks); });
  return std::none_of(walks.begin(), walks.end(),
                      [](const Walk &walk) { return walk.damaged || walk.at.bit > walk.end_bit; });
}

}  // namespace daliforge_ops::jpeg
