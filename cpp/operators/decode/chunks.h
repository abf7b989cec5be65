// Finds where each block of a scan starts, with one thread for each chunk of bits.
//
// A thread cannot know where the first block of its chunk starts, so it guesses. Huffman codes
// synchronise themselves: after a wrong start, the walk usually falls in with the true one within
// a few hundred bits. Each chunk is then walked again from where the one before it really ended,
// until no chunk's entry differs from its predecessor's exit. The first chunk is right from the
// start and each round settles at least one more, so this ends for any input.
#pragma once

#include "decode/huffman.h"
#include "decode/sums.h"

namespace daliforge_ops::jpeg {

// The last restart segment that starts before `bit`, or the first.
DALIFORGE_INLINE int SegmentBefore(const Picture &picture, uint32_t bit) {
  int low = 0, high = picture.segments - 1;
  while (low < high) {
    const int middle = (low + high + 1) / 2;
    if (picture.bounds[middle] < bit) {
      low = middle;
    } else {
      high = middle - 1;
    }
  }
  return low;
}

DALIFORGE_INLINE uint32_t FirstBlockOf(const Picture &picture, int segment) {
  return uint32_t(segment) * picture.header.mcus_in_segment * picture.header.blocks_in_mcu;
}

DALIFORGE_INLINE uint32_t EndOfChunk(const Picture &picture, int chunk) {
  return Min((chunk + 1) * kChunkBits, picture.bounds[picture.segments]);
}

DALIFORGE_INLINE Walker GuessingWalker(const Picture &picture, const Lookup *lookups) {
  return {picture.scan, lookups, picture.code_pair_of_slot, uint32_t(picture.slot_period)};
}

// In an area of one colour the same bits repeat for every MCU. A wrong walk stays wrong there, so
// the true one has to cross it alone. This walks one MCU, and leaps over all its repetitions.
DALIFORGE_INLINE uint32_t LeapOverRepeats(const Walker &walker, Cursor &at, uint32_t end) {
  const uint32_t from = at.bit, blocks = walker.Walk(at, end, walker.slots);
  if (at.bit >= end) return blocks;
  BitReader earlier(walker.scan, from), later(walker.scan, at.bit);
  while (later.bit() < end && earlier.Window() == later.Window()) {
    earlier.Skip(32);
    later.Skip(32);
  }
  const uint32_t period = at.bit - from, repeats = (Min(later.bit(), end) - at.bit) / period;
  at.bit += repeats * period;
  return blocks * (repeats + 1);
}

// Walks a chunk from its entry, and sets its exit and its number of blocks.
DALIFORGE_INLINE void WalkChunk(const Walker &walker, Chunk &chunk, uint32_t end) {
  constexpr uint32_t kBlocksOfFlatChunk = kChunkBits / 8;
  Cursor at = chunk.entry;
  const uint32_t leapt = chunk.blocks >= kBlocksOfFlatChunk ? LeapOverRepeats(walker, at, end) : 0;
  chunk.blocks = leapt + walker.Walk(at, end);
  chunk.exit = at;
}

struct SettleMemory {
  Chunk chunks[kChunksInGroup];
  uint16_t queue[kChunksInGroup];
  uint32_t queued[2];  // in even and in odd rounds
};

DALIFORGE_INLINE uint32_t TakeTicket(uint32_t &counter) {
#if DALIFORGE_ON_GPU
  return atomicAdd(&counter, 1u);
#else
  return counter++;
#endif
}

// Stage 2, for each group of chunks: makes them agree with each other.
DALIFORGE_INLINE void SettleGroup(const Picture &picture, int group, Lookup *lookups,
                                  SettleMemory &memory, Threads threads) {
  const int first = group * kChunksInGroup;
  const int count = Min(picture.chunk_count - first, int{kChunksInGroup});
  const Walker walker = GuessingWalker(picture, lookups);
  const uint32_t scan_end = picture.bounds[picture.segments];
  FetchLookups(picture, lookups, threads);
  Share(threads, count, [&](int i) {
    const int segment = SegmentBefore(picture, EndOfChunk(picture, first + i));
    const uint32_t begin = (first + i) * kChunkBits, restart = picture.bounds[segment];
    memory.chunks[i] = {{Max(restart, begin), 0}, {}, 0, restart >= begin ? segment : -1};
    memory.queue[i] = i;
  });
  if (threads.index == 0) memory.queued[0] = count;
  for (int round = 0;; round++) {
    threads.Sync();
    const int queued = memory.queued[round % 2];
    if (queued == 0) break;
    if (threads.index == 0) memory.queued[(round + 1) % 2] = 0;
    // The queue keeps the few chunks of a late round in few warps.
    Share(threads, queued, [&](int place) {
      const int i = memory.queue[place];
      WalkChunk(walker, memory.chunks[i], Min((first + i + 1) * kChunkBits, scan_end));
    });
    threads.Sync();
    Share(threads, count, [&](int i) {
      Chunk &chunk = memory.chunks[i];
      if (i > 0 && chunk.anchor < 0 && chunk.entry != memory.chunks[i - 1].exit) {
        chunk.entry = memory.chunks[i - 1].exit;
        memory.queue[TakeTicket(memory.queued[(round + 1) % 2])] = i;
      }
    });
  }
  Share(threads, count, [&](int i) { picture.chunks[first + i] = memory.chunks[i]; });
}

struct JoinMemory {
  SumMemory sums;
  Cursor entries[kSumThreads];
  uint32_t unsettled;
};

// Corrects a group's chunks for a new entry, as far as they change. True if its exit has changed.
DALIFORGE_INLINE bool Reenter(const Picture &picture, const Walker &walker, int group, Cursor at) {
  const int end = Min((group + 1) * kChunksInGroup, picture.chunk_count);
  for (int i = group * kChunksInGroup; i < end; i++) {
    Chunk chunk = picture.chunks[i];
    if (chunk.anchor >= 0 || !(chunk.entry != at)) return false;
    chunk.entry = at;
    WalkChunk(walker, chunk, EndOfChunk(picture, i));
    picture.chunks[i] = chunk;
    at = chunk.exit;
  }
  return true;
}

// Stage 3, for each picture: makes its groups agree, and numbers the blocks.
DALIFORGE_INLINE void JoinGroups(const Picture &picture, Lookup *lookups, JoinMemory &memory,
                                 Threads threads) {
  const Walker walker = GuessingWalker(picture, lookups);
  FetchLookups(picture, lookups, threads);
  for (int first = 1; first < picture.ChunkGroups(); first += kSumThreads) {
    const int count = Min(picture.ChunkGroups() - first, int{kSumThreads});
    for (bool unsettled = true; unsettled;) {
      if (threads.index == 0) memory.unsettled = 0;
      Share(threads, count, [&](int i) {
        memory.entries[i] = picture.chunks[(first + i) * kChunksInGroup - 1].exit;
      });
      threads.Sync();
      Share(threads, count, [&](int i) {
        if (Reenter(picture, walker, first + i, memory.entries[i])) TakeTicket(memory.unsettled);
      });
      threads.Sync();
      unsettled = memory.unsettled;
      threads.Sync();
    }
  }
  Share(threads, picture.chunk_count, [&](int i) {
    const Chunk &chunk = picture.chunks[i];
    const uint64_t base = chunk.anchor < 0 ? 0 : kAbsolute | FirstBlockOf(picture, chunk.anchor);
    picture.block_sums[i] = base + chunk.blocks;
  });
  threads.Sync();
  Accumulate(picture.block_sums, picture.chunk_count, kBlockLanes, memory.sums, threads);
}

// Records the start and the DC value of each block that starts in a chunk.
DALIFORGE_INLINE void IndexChunk(const Picture &picture, const Lookup *lookups, int chunk) {
  const uint32_t slots = picture.header.blocks_in_mcu, end = EndOfChunk(picture, chunk);
  const uint32_t first_block = picture.first_block, component_of_slot = picture.component_of_slot;
  const Walker walker{picture.scan, lookups, picture.code_pair_of_slot, slots};
  BlockStart *const starts = picture.starts;
  uint32_t block = chunk ? uint32_t(picture.block_sums[chunk - 1]) : 0;
  Cursor at{chunk ? picture.chunks[chunk - 1].exit.bit : 0, block % slots};
  uint64_t dc = chunk ? 0 : kAbsolute;
  // Blocks that are lost above a crop shift its own, and only the count at the scan's end shows it.
  const Structure &header = picture.header;
  bool damaged =
      chunk == picture.chunk_count - 1 &&
      uint32_t(picture.block_sums[chunk]) < header.mcus_across * header.mcus_down * slots;
  for (int segment = SegmentBefore(picture, chunk * kChunkBits);; segment++) {
    const uint32_t segment_end = picture.bounds[segment + 1];
    const uint32_t end_block = Min(FirstBlockOf(picture, segment + 1), picture.end_block);
    const uint32_t walked = walker.Walk(
        at, Min(end, segment_end), end_block - Min(block, end_block),
        [&](Cursor start, uint32_t step, uint32_t window) {
          const int lane = (component_of_slot >> 2 * start.slot & 3) * kDcLaneBits;
          dc = (dc + (uint64_t{uint16_t(ValueOf(step, window))} << lane)) & (kDcLanes | kAbsolute);
          damaged |= LengthOf(step) == kInvalidLength;
          if (block >= first_block) {
            starts[block - first_block] = {start.bit, uint16_t(dc >> lane), uint8_t(BitsOf(step)),
                                           !(dc & kAbsolute)};
          }
          block++;
        });
    damaged |= (walked && at.bit > segment_end) || (segment_end <= end && block < end_block);
    if (segment_end >= end) break;
    at = {segment_end, 0};
    block = FirstBlockOf(picture, segment + 1);
    dc = kAbsolute;
  }
  picture.dc_sums[chunk] = dc;
  if (damaged) *picture.damaged = true;
}

// Stage 4, for each group of chunks.
DALIFORGE_INLINE void IndexGroup(const Picture &picture, int group, Lookup *lookups,
                                 Threads threads) {
  const int first = group * kChunksInGroup;
  FetchLookups(picture, lookups, threads);
  threads.Sync();
  Share(threads, Min(picture.chunk_count - first, int{kChunksInGroup}),
        [&](int i) { IndexChunk(picture, lookups, first + i); });
}

// Stage 5, for each picture.
DALIFORGE_INLINE void SumDcValues(const Picture &picture, SumMemory &memory, Threads threads) {
  Accumulate(picture.dc_sums, picture.chunk_count, kDcLanes, memory, threads);
}

}  // namespace daliforge_ops::jpeg
