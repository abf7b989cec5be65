// All that the host asks of the GPU. Only launch.cu sees the CUDA or HIP headers, and it sees no
// others of any weight: it is compiled once for every architecture.
#pragma once

#include "kernels/pixels/mix.h"
#include "kernels/pixels/pass.h"
#include "kernels/pixels/resample.h"

namespace daliforge_ops::gpu {

constexpr int kThreads = 256;  // each takes four pixels of a tile
constexpr int kTileSideBits = 5;
constexpr int kWindowPixels = 2816;
constexpr int kCostClasses = 3;

// The source pixels that a tile needs, held in shared memory. A copy of whole quads needs none.
struct Window {
  int width, height;  // its width is a multiple of four
  int margin_x, margin_y;
  int rows_at_once;  // that a block loads
  int reciprocal;    // 2^16 over the quads in a row, rounded up

  // Odd, which spreads a warp's reads over the banks.
  OPS_INLINE int Pitch() const { return width + 1; }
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

struct ResizeLaunch {
  int frames, longest_axis;
  int most_pixels[2];  // that the first and the second sweep of any frame write
};

// The runtime's error code; 0 is success.
using Status = int;

Status LaunchPasses(const TiledPass *passes, const PassLaunch &launch, const Format &format,
                    const Erasure *erasures, void *stream);
// Two sweeps for each frame.
Status LaunchResize(const Sweep *sweeps, const ResizeLaunch &launch, void *stream);
Status LaunchMix(const MixItem *items, int count, int pixels, const Smoothing &smoothing,
                 void *stream);

}  // namespace daliforge_ops::gpu
