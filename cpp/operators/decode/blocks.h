// Turns blocks into samples, with one thread for each. Coefficients never leave the group's memory.
#pragma once

#include "common/portable.h"
#include "decode/huffman.h"
#include "decode/sums.h"

namespace daliforge_ops::jpeg {

// No 8-bit image has a coefficient this large. Decoders differ in what they make of one.
constexpr uint32_t kCoefficientRange = 2048;

// In zig-zag order, with a column for each thread. The last row takes what falls past the end.
struct Coefficients {
  alignas(16) int16_t rows[65][kBlocksInGroup];

  DALIFORGE_INLINE void Clear(Threads threads) {
    Share(threads, sizeof rows / 16, [&](int i) { reinterpret_cast<Words<4> *>(rows)[i] = {}; });
  }
  // Each thread of a warp gets a memory bank of its own.
  DALIFORGE_INLINE int16_t *ColumnOf(int i) { return rows[0] + (i & 64) + i % 32 * 2 + i / 32 % 2; }
};

struct BlockMemory {
  Coefficients coefficients;
  uint16_t quick[1 << kQuickBits];
  uint16_t quantizers[65];
};

// The 8-point inverse DCT of Loeffler, Ligtenberg and Moschytz with libjpeg's 13-bit constants,
// plus `bias`. It is unsigned so that a damaged file's overflow is defined.
DALIFORGE_INLINE void InverseDct(uint32_t *v, int stride, uint32_t bias, int shift) {
  const uint32_t x0 = v[0], x1 = v[stride], x2 = v[2 * stride], x3 = v[3 * stride];
  const uint32_t x4 = v[4 * stride], x5 = v[5 * stride], x6 = v[6 * stride], x7 = v[7 * stride];
  const uint32_t sum = (x0 + x4) * 8192 + bias, difference = (x0 - x4) * 8192 + bias;
  const uint32_t turned = (x2 + x6) * 4433, major = turned + x2 * 6270, minor = turned - x6 * 15137;
  const uint32_t even[4] = {sum + major, difference + minor, difference - minor, sum - major};

  const uint32_t shared = (x1 + x3 + x5 + x7) * 9633;
  const uint32_t of37 = shared - (x3 + x7) * 16069, of15 = shared - (x1 + x5) * 3196;
  const uint32_t of17 = (x1 + x7) * 7373, of35 = (x3 + x5) * 20995;
  const uint32_t odd[4] = {x1 * 12299 + of15 - of17, x3 * 25172 + of37 - of35,
                           x5 * 16819 + of15 - of35, x7 * 2446 + of37 - of17};
  DALIFORGE_UNROLL
  for (int i = 0; i < 4; i++) {
    v[i * stride] = int(even[i] + odd[i]) >> shift;
    v[(7 - i) * stride] = int(even[i] - odd[i]) >> shift;
  }
}

// Four values as bytes, each clamped to [0, 255].
DALIFORGE_INLINE uint32_t PackLevels(int a, int b, int c, int d) {
#if OPS_HAS_PTX && __CUDA_ARCH__ >= 750
  uint32_t upper, all;
  asm("cvt.pack.sat.u8.s32.b32 %0, %1, %2, 0;" : "=r"(upper) : "r"(d), "r"(c));
  asm("cvt.pack.sat.u8.s32.b32 %0, %1, %2, %3;" : "=r"(all) : "r"(b), "r"(a), "r"(upper));
  return all;
#else
  return Clamp(a, 0, 255) | Clamp(b, 0, 255) << 8 | Clamp(c, 0, 255) << 16 |
         uint32_t(Clamp(d, 0, 255)) << 24;
#endif
}

DALIFORGE_INLINE void WriteSamples(const int16_t *column, const Plane &plane, uint32_t down,
                                   uint32_t across) {
  constexpr uint8_t kZigzagOf[64] = {
      0,  1,  5,  6,  14, 15, 27, 28, 2,  4,  7,  13, 16, 26, 29, 42, 3,  8,  12, 17, 25, 30,
      41, 43, 9,  11, 18, 24, 31, 40, 44, 53, 10, 19, 23, 32, 39, 45, 52, 54, 20, 22, 33, 38,
      46, 51, 55, 60, 21, 34, 37, 47, 50, 56, 59, 61, 35, 36, 48, 49, 57, 58, 62, 63};
  const size_t pitch = 8 * plane.across;
  uint8_t *const target = plane.samples + 8 * (down * pitch + across);
  uint32_t values[64];
  DALIFORGE_UNROLL
  for (int i = 0; i < 64; i++) values[i] = column[kZigzagOf[i] * kBlocksInGroup];
  DALIFORGE_UNROLL
  for (int x = 0; x < 8; x++) InverseDct(values + x, 8, 1 << 10, 11);
  DALIFORGE_UNROLL
  for (int y = 0; y < 8; y++) {
    uint32_t *row = values + 8 * y;
    InverseDct(row, 1, (128 << 18) + (1 << 17), 18);
    *reinterpret_cast<Words<2> *>(target + y * pitch) = {
        {PackLevels(row[0], row[1], row[2], row[3]), PackLevels(row[4], row[5], row[6], row[7])}};
  }
}

// Fills a column of zeros with a block's dequantised coefficients. False if the block is damaged.
DALIFORGE_INLINE bool ReadCoefficients(const uint32_t *scan, uint32_t bit, int16_t dc,
                                       const Canonical &code, const BlockMemory &memory,
                                       int16_t *column) {
  uint32_t value = uint32_t(dc) * memory.quantizers[0], seen = value + kCoefficientRange, step,
           zigzag = 0;
  column[0] = value;
  BitReader reader(scan, bit);
  do {
    const uint32_t window = reader.Window();
    step = memory.quick[window >> (32 - kQuickBits)];
    if (step == 0) step = Search(code, true, window, kQuickBits + 1);
    reader.Skip(BitsOf(step));
    zigzag = Min(zigzag + AdvanceOf(step), 64u);
    value = uint32_t(ValueOf(step, window)) * memory.quantizers[zigzag];
    seen |= value + kCoefficientRange;
    column[zigzag * kBlocksInGroup] = value;
  } while (zigzag < 63);
  return seen < 2 * kCoefficientRange && LengthOf(step) != kInvalidLength &&
         !(zigzag == 64 && SizeOf(step));
}

// Stage 6, for each group of blocks of one component.
DALIFORGE_INLINE void DecodeBlocks(const Picture &picture, int group, BlockMemory &memory,
                                   Threads threads) {
  const int c = picture.ComponentOf(group);
  const Plane &plane = picture.planes[c];
  const Component &component = picture.header.component[c];
  const Lookup &lookup = picture.lookups[component.code_pair];
  memory.coefficients.Clear(threads);
  Share(threads, 1 << kQuickBits, [&](int i) { memory.quick[i] = lookup.quick[1][i]; });
  Share(threads, 65, [&](int i) { memory.quantizers[i] = component.quantizers[Min(i, 63)]; });
  threads.Sync();

  const int first = (group - plane.first_group) * kBlocksInGroup;
  Share(threads, Min(plane.blocks() - first, int{kBlocksInGroup}), [&](int i) {
    const uint32_t row = uint32_t(first + i) / plane.across, place = first + i - row * plane.across;
    const uint32_t x = plane.left + place, y = plane.top + row;
    const uint32_t mcu = y / component.down * picture.header.mcus_across + x / component.across;
    const uint32_t slot =
        plane.first_slot + y % component.down * component.across + x % component.across;
    const BlockStart start =
        picture.starts[mcu * picture.header.blocks_in_mcu + slot - picture.first_block];
    int16_t *const column = memory.coefficients.ColumnOf(i);
    if (start.dc_bits) {
      const uint64_t earlier = start.is_relative ? picture.dc_sums[start.bit / kChunkBits - 1] : 0;
      const int16_t dc = start.dc + (earlier >> c * kDcLaneBits);
      if (!ReadCoefficients(picture.scan, start.bit + start.dc_bits, dc, lookup.canonical[1],
                            memory, column)) {
        *picture.damaged = true;
      }
    }
    WriteSamples(column, plane, row, place);
  });
}

}  // namespace daliforge_ops::jpeg
