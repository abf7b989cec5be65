// What the stages know about one file, and where its working memory is.
//
// Each stage is a function that a group of threads runs together. On the GPU that is a thread
// block. On the host one thread plays all of them, so tests there run the same algorithm.
#pragma once

#include <daliforge/devices.h>

#include "decode/prepare.h"

namespace daliforge_ops::jpeg {

using daliforge::Clamp, daliforge::DivideUp, daliforge::Max, daliforge::Min, daliforge::Threads;

constexpr uint32_t kChunkBits = 2048;  // the part of a scan that one thread decodes
constexpr int kChunksInGroup = 256;
constexpr int kBlocksInGroup = 128;
constexpr int kQuadsInGroup = 2048;  // a quad is four pixels side by side
constexpr int kQuickBits = 10;

// A DC and an AC table. `quick` has the steps (see huffman.h) for the next kQuickBits bits.
struct alignas(16) Lookup {
  uint32_t quick[2][1 << kQuickBits];
  Canonical canonical[2];
};

// Where a block starts: its bit, and its slot among the blocks of an MCU.
struct alignas(8) Cursor {
  uint32_t bit, slot;

  DALIFORGE_INLINE bool operator!=(Cursor other) const {
    return bit != other.bit || slot != other.slot;
  }
};

// The blocks that start in a chunk run from `entry` to `exit`.
struct Chunk {
  Cursor entry, exit;
  uint32_t blocks;
  int anchor;  // the last restart segment that starts in it, which is then its entry; or -1
};

// All that a thread needs to decode one block by itself. All zeros means that the file lacks it.
struct alignas(8) BlockStart {
  uint32_t bit;
  uint16_t dc;
  uint8_t dc_bits;      // the AC coefficients start this much later
  uint8_t is_relative;  // `dc` lacks the sum of the differences in earlier chunks
};

enum class Upsampling { kNone, kRepeat, kAcross, kDown, kBoth };

// The part of one component that the crop needs.
struct Plane : Area {
  uint8_t *samples;
  int width, height;   // of the whole component, in samples
  int step_x, step_y;  // pixels to a sample
  Upsampling upsampling;
  int first_slot;
  int first_group;  // among the picture's groups of blocks
};

struct Picture {
  Structure header;
  Crop crop;
  uint8_t *pixels;   // the crop, as dense RGB
  uint8_t *damaged;  // one flag
  bool complete;

  const Prepared *prepared;
  const uint32_t *scan;    // unstuffed
  const uint32_t *bounds;  // of its restart segments
  int segments, chunk_count;

  // Two bits for each slot of an MCU.
  uint32_t code_pair_of_slot, component_of_slot;
  // After this many slots the tables repeat, so the bits cannot tell the slots apart.
  int slot_period;
  uint32_t first_block, end_block;  // the rows of MCUs that the crop needs
  Plane planes[3];
  int block_groups;

  Lookup *lookups;
  Chunk *chunks;
  uint64_t *block_sums, *dc_sums;  // for each chunk; see sums.h
  BlockStart *starts;              // from first_block on

  DALIFORGE_INLINE int ComponentOf(int block_group) const {
    int c = header.components - 1;
    while (block_group < planes[c].first_group) c--;
    return c;
  }
  DALIFORGE_INLINE int ChunkGroups() const { return DivideUp(chunk_count, int{kChunksInGroup}); }
  // One more than fit, because each row's quads are placed to suit its alignment.
  DALIFORGE_INLINE int QuadsInRow() const { return (crop.width + 6) / 4; }
  DALIFORGE_INLINE int QuadGroups() const {
    return DivideUp(QuadsInRow() * crop.height, int{kQuadsInGroup});
  }
};

// For moving aligned memory of any type in wide pieces.
template <int Count>
struct __attribute__((may_alias, aligned(4 * Count))) Words {
  uint32_t word[Count];
};

template <class Work>
DALIFORGE_INLINE void Share(Threads threads, int count, const Work &work) {
  for (int i = threads.index; i < count; i += threads.count) work(i);
}

}  // namespace daliforge_ops::jpeg
