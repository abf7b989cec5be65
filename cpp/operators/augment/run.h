// What the host asks of each device. The GPU's code sees no headers of any weight, because it is
// compiled once for every architecture.
#pragma once

#include <daliforge/gpu_api.h>

#include "augment/pixels/pass.h"
#include "common/blocks.h"

namespace daliforge_ops::cpu {

// Does one frame on the calling thread.
void RunPass(const Pass &pass, const Format &format, const Erasure *erasures);

}  // namespace daliforge_ops::cpu

namespace daliforge_ops::gpu {

constexpr int kTileSideBits = 5;  // each thread takes four pixels of a tile
constexpr int kWindowPixels = 2816;
constexpr int kCostClasses = 3;

// The source pixels that a tile needs, held in shared memory. A copy of whole quads needs none.
struct Window {
  int width, height;  // its width is a multiple of four
  int margin_x, margin_y;
  int rows_at_once;  // that a block loads
  int reciprocal;    // 2^16 over the quads in a row, rounded up

  // Odd, which spreads a warp's reads over the banks.
  DALIFORGE_INLINE int Pitch() const { return width + 1; }
};

// A pass, cut into square tiles that are numbered in reading order.
struct TiledPass {
  Pass pass;
  Window window;
  int side_bits;  // a tile's side is 1 << side_bits
  int tiles, tiles_across, tiles_per_block;
  bool whole_quads;  // source and target are dense rows of aligned groups of four pixels
};

// Consecutive passes that get equally many consecutive blocks.
struct PassGroup {
  int first_pass, first_block, blocks_per_pass;
};

struct PassLaunch {
  PassGroup groups[kCostClasses];
  int blocks;
};

void LaunchPasses(const TiledPass *passes, const PassLaunch &launch, const Format &format,
                  const Erasure *erasures, daliforge::GpuStream stream);

}  // namespace daliforge_ops::gpu
