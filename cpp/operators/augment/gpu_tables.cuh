// Measuring an image, and making a table from what was measured. Thread t looks after level t.
#pragma once

#include "augment/run.h"
#include "common/quad.cuh"

namespace daliforge_ops::gpu {

static_assert(kThreads == kLevels, "a thread for each level");

using LevelTable = uint8_t[kChannels][kLevels];

// Shared memory for making a table. Levels are summed in runs of 16.
struct TableScratch {
  Histogram histogram;
  uint32_t runs[kChannels][16];
  int lowest[kChannels], highest[kChannels];
};

OPS_DEVICE void Summarise(const Histogram &measured, TableScratch &scratch) {
  const int t = threadIdx.x;
  DALIFORGE_UNROLL
  for (int c = 0; c < kChannels; c++) scratch.histogram.counts[c][t] = measured.counts[c][t];
  if (t < kChannels) {
    scratch.lowest[t] = kLevels;
    scratch.highest[t] = 0;
  }
  __syncthreads();
  if (t < kChannels * 16) {
    const int c = t / 16, first = t % 16 * 16;
    uint32_t sum = 0, held = 0;
    DALIFORGE_UNROLL
    for (int i = 0; i < 16; i++) {
      const uint32_t count = scratch.histogram.counts[c][first + i];
      sum += count;
      held |= (count != 0) << i;
    }
    scratch.runs[c][t % 16] = sum;
    if (held) {
      atomicMin(&scratch.lowest[c], first + static_cast<int>(__ffs(static_cast<int>(held))) - 1);
      atomicMax(&scratch.highest[c], first + 31 - static_cast<int>(__clz(static_cast<int>(held))));
    }
  }
  __syncthreads();
}

OPS_DEVICE void MakeTable(const Pass &pass, TableScratch &scratch, LevelTable &table) {
  const int level = threadIdx.x, pixels = pass.source.height * pass.source.width;
  if (pass.table == Table::kContrast) {
    const int mean = MeanLuma(*static_cast<const LumaSum *>(pass.measured), pixels);
    table[0][level] = table[1][level] = table[2][level] = Blend(mean, level, pass.factor);
    return;
  }
  Summarise(*static_cast<const Histogram *>(pass.measured), scratch);
#pragma unroll 1
  for (int c = 0; c < kChannels; c++) {
    if (pass.table == Table::kAutoContrast) {
      table[c][level] = AutoContrastLevel(level, scratch.lowest[c], scratch.highest[c]);
      continue;
    }
    const uint32_t *counts = scratch.histogram.counts[c];
    uint32_t darker = 0;
    DALIFORGE_UNROLL
    for (int i = 0; i < 15; i++) {
      if (i < level / 16) darker += scratch.runs[c][i];
      if (i < level % 16) darker += counts[(level & ~15) + i];
    }
    table[c][level] = EqualizeLevel(level, darker, pixels - counts[scratch.highest[c]]);
  }
}

// One block's part of a measurement. A luma sum is gathered in the histogram's first count.
class Tally {
 public:
  OPS_DEVICE Tally(Table kind, Histogram &shared) : kind_(kind), shared_(shared) {
    if (kind == Table::kNone) return;
    DALIFORGE_UNROLL
    for (int c = 0; c < kChannels; c++) shared.counts[c][threadIdx.x] = 0;
  }

  OPS_DEVICE void Add(const Quad &quad, int count) {
    if (kind_ == Table::kNone) return;
    DALIFORGE_UNROLL
    for (int i = 0; i < kQuad; i++) {
      const Rgb pixel = quad.pixel[i];
      if (i >= count) break;
      if (kind_ == Table::kContrast) {
        luma_ += Luma(pixel);
      } else {
        atomicAdd(&shared_.counts[0][pixel.r], 1u);
        atomicAdd(&shared_.counts[1][pixel.g], 1u);
        atomicAdd(&shared_.counts[2][pixel.b], 1u);
      }
    }
  }

  // All threads of the block must call it.
  OPS_DEVICE void Commit(void *total) {
    if (kind_ == Table::kNone) return;
    if (kind_ == Table::kContrast) atomicAdd(&shared_.counts[0][0], luma_);
    __syncthreads();
    if (kind_ == Table::kContrast) {
      if (threadIdx.x == 0) atomicAdd(static_cast<LumaSum *>(total), LumaSum{shared_.counts[0][0]});
      return;
    }
    DALIFORGE_UNROLL
    for (int c = 0; c < kChannels; c++) {
      const uint32_t count = shared_.counts[c][threadIdx.x];
      if (count) atomicAdd(&static_cast<Histogram *>(total)->counts[c][threadIdx.x], count);
    }
  }

 private:
  Table kind_;
  Histogram &shared_;
  uint32_t luma_ = 0;
};

}  // namespace daliforge_ops::gpu
