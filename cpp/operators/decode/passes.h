// Turns the blocks of a file that has passes into samples, with one thread for each. The host has
// recorded where each block starts in each scan, so the blocks no longer depend on each other.
#pragma once

#include "decode/blocks.h"

namespace daliforge_ops::jpeg {

// A block's coefficients, while its passes are read.
class GrowingBlock {
 public:
  DALIFORGE_INLINE explicit GrowingBlock(int16_t *column) : column_(column) {}

  DALIFORGE_INLINE void Read(const uint32_t *bits, const Pass &pass, uint32_t start) {
    BitReader reader(bits, start & ~kHasOnlyCorrections);
    pass.refines ? Refine(reader, pass, start < kHasOnlyCorrections) : ReadFirstBits(reader, pass);
  }

  // False if the block is damaged.
  DALIFORGE_INLINE bool Dequantise(int16_t dc, const uint16_t *quantizers) {
    uint32_t seen = 0;
    Set(0, dc);
    for (uint64_t left = nonzero_; left; left &= left - 1) {
      const int k = LowestBit(left);
      const uint32_t value = uint32_t(At(k)) * quantizers[k];
      seen |= value + kCoefficientRange;
      At(k) = value;
    }
    return seen < 2 * kCoefficientRange;
  }

 private:
  static DALIFORGE_INLINE int LowestBit(uint64_t mask) {
#if defined(__CUDA_ARCH__)
    return __ffsll(static_cast<long long>(mask)) - 1;
#else
    return __builtin_ctzll(mask);
#endif
  }

  DALIFORGE_INLINE int16_t &At(int k) { return column_[k * kBlocksInGroup]; }
  DALIFORGE_INLINE void Set(int k, int value) {
    At(k) = value;
    nonzero_ |= uint64_t{1} << k;
  }

  DALIFORGE_INLINE void ReadFirstBits(BitReader &reader, const Pass &pass) {
    const int last = pass.last, unit = 1 << pass.shift;
    for (int k = pass.first; k <= last; k++) {
      const uint32_t window = reader.Window();
      const Symbol symbol = pass.table.SymbolAt(window);
      k += symbol.size || symbol.run == 15 ? symbol.run : kEndOfBlock;
      const uint32_t step = Step(symbol.length + symbol.size, 0, symbol.size);
      if (symbol.size && k <= last) Set(k, ValueOf(step, window) * unit);
      reader.Skip(BitsOf(step));
    }
  }

  // One loop over the band keeps the threads of a warp together.
  DALIFORGE_INLINE void Refine(BitReader &reader, const Pass &pass, bool has_codes) {
    constexpr int kToTheEnd = 128;
    const int last = pass.last, unit = 1 << pass.shift;
    int zeros = has_codes ? -1 : kToTheEnd, value = 0;  // the zeros before the next new value
    for (int k = pass.first; k <= last && (zeros < 16 || nonzero_ >> k); k++) {
      if (zeros < 0) {
        const uint32_t window = reader.Window();
        const Symbol symbol = pass.table.SymbolAt(window);
        const bool ends = !symbol.size && symbol.run < 15;
        zeros = ends ? kToTheEnd : symbol.run;
        value = !symbol.size ? 0 : window << symbol.length >> 31 ? unit : -unit;
        reader.Skip(symbol.length + (ends ? symbol.run : symbol.size != 0));
      }
      if (nonzero_ >> k & 1) {
        if (reader.Window() >> 31) At(k) += At(k) < 0 ? -unit : unit;
        reader.Skip(1);
      } else if (zeros-- == 0 && value) {
        Set(k, value);
      }
    }
  }

  int16_t *column_;
  uint64_t nonzero_ = 0;
};

// Stage 6 of a file that has passes, for each group of blocks of one component.
DALIFORGE_INLINE void DecodePasses(const Picture &picture, int group, Coefficients &coefficients,
                                   Threads threads) {
  const int c = picture.ComponentOf(group);
  const Plane &plane = picture.planes[c];
  const Component &component = picture.header.component[c];
  const Prepared &prepared = *picture.prepared;
  const Record record = prepared.records[c];
  coefficients.Clear(threads);
  threads.Sync();

  const int first = (group - plane.first_group) * kBlocksInGroup;
  Share(threads, Min(plane.blocks() - first, int{kBlocksInGroup}), [&](int i) {
    const uint32_t row = uint32_t(first + i) / plane.across, place = first + i - row * plane.across;
    const uint32_t index = (plane.top + row - record.area.top) * record.area.across + plane.left +
                           place - record.area.left;
    int16_t *const column = coefficients.ColumnOf(i);
    GrowingBlock block(column);
    const uint32_t *const starts = prepared.At<uint32_t>(record.starts_at) + index;
    for (int pass = 0; pass < component.passes; pass++) {
      if (const uint32_t start = starts[pass * record.area.blocks()]) {
        block.Read(picture.scan, prepared.At<Pass>(record.passes_at)[pass], start);
      }
    }
    if (!block.Dequantise(prepared.At<int16_t>(record.dc_at)[index], component.quantizers)) {
      *picture.damaged = true;
    }
    WriteSamples(column, plane, row, place);
  });
}

}  // namespace daliforge_ops::jpeg
