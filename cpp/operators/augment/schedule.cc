#include "augment/schedule.h"

#include <cmath>
#include <cstdlib>

#include "augment/steps.h"

namespace daliforge_ops {
namespace {

using gpu::kCostClasses;

// The dearer a pass, the fewer tiles a block takes, and the earlier its blocks start: a launch
// then ends with all multiprocessors busy.
constexpr int kTilesPerBlock[kCostClasses] = {2, 4, 7};
// A launch with fewer blocks than this is split more finely.
constexpr int kEnoughBlocks = 1024;
// Bounds the idle blocks of small images that share a launch with a huge one.
constexpr int kMaxBlocksPerPass = 1024;

int CostClass(const Pass &pass) {
  if (pass.IsBlur() || (pass.sampler == Sampler::kWarp && pass.axes == Axes::kBoth)) return 0;
  return pass.sampler == Sampler::kCopy ? 2 : 1;
}

int TilesAlong(int length, int side_bits) { return ((length - 1) >> side_bits) + 1; }

gpu::Window WindowOf(const Pass &pass, int side) {
  if (pass.sampler == Sampler::kCopy) return {side, side, 0, 0, 0, 0};
  if (pass.sampler == Sampler::kSharpen) return {side + 8, side + 2, 1, 1, 0, 0};
  const int margin = pass.filter == Filter::kBicubic;
  const int margin_x = pass.axes == Axes::kY ? 0 : margin;
  const int margin_y = pass.axes == Axes::kX ? 0 : margin;
  // The distance between the tile's extreme places, rounded up generously, and the filter's taps.
  const auto extent = [&](double a, double b, int taps) {
    return static_cast<int>((std::abs(a) + std::abs(b)) * (side - 1) + 1e-6) + 1 + taps;
  };
  const Affine &m = pass.affine;
  // The window's left edge is rounded down to a multiple of four.
  const int width = pass.axes == Axes::kY ? side : extent(m.xx, m.xy, 2 + 2 * margin) + 3;
  const int height = pass.axes == Axes::kX ? side : extent(m.yx, m.yy, 2 + 2 * margin);
  return {RoundUp(width, 4), height, margin_x, margin_y, 0, 0};
}

bool HasWholeQuads(const Pass &pass) {
  const Image &source = pass.source;
  const uint8_t *lowest = source.At(source.pixel_stride < 0 ? source.width - 1 : 0, 0);
  const uintptr_t alignment = pass.last ? 16 : 4;
  return source.channel_stride == 1 && std::abs(source.pixel_stride) == kChannels &&
         source.width % 4 == 0 && source.row_stride % 4 == 0 &&
         reinterpret_cast<uintptr_t>(lowest) % 4 == 0 &&
         reinterpret_cast<uintptr_t>(pass.target) % alignment == 0;
}

// Takes the largest tile whose source pixels fit in shared memory.
gpu::TiledPass Tiled(const Pass &pass, int blocks) {
  static_assert((3 * (kMaxShear + 1) + 13) * 4 <= gpu::kWindowPixels, "the smallest tile must fit");
  gpu::TiledPass tiled{};
  tiled.pass = pass;
  if (pass.IsBlur()) return tiled;
  tiled.whole_quads = HasWholeQuads(pass);
  tiled.side_bits = gpu::kTileSideBits + 1;
  do {
    tiled.window = WindowOf(pass, 1 << --tiled.side_bits);
  } while (tiled.window.Pitch() * tiled.window.height > gpu::kWindowPixels);
  tiled.window.rows_at_once = gpu::kThreads / (tiled.window.width / 4);
  tiled.window.reciprocal = DivideUp(1 << 16, tiled.window.width / 4);
  tiled.tiles_across = TilesAlong(pass.source.width, tiled.side_bits);
  tiled.tiles = tiled.tiles_across * TilesAlong(pass.source.height, tiled.side_bits);
  tiled.tiles_per_block = DivideUp(tiled.tiles, blocks);
  return tiled;
}

struct Bucket {
  int count = 0, tiles = 0, blocks_per_pass = 0, next = 0;
};

gpu::PassLaunch PlanLaunch(Bucket *buckets, int &first_pass) {
  int64_t blocks = 0;
  for (int c = 0; c < kCostClasses; c++) {
    blocks += int64_t{buckets[c].count} * DivideUp(buckets[c].tiles, kTilesPerBlock[c]);
  }
  const int refinement = static_cast<int>(DivideUp<int64_t>(kEnoughBlocks, blocks));
  gpu::PassLaunch launch{};
  for (int c = 0; c < kCostClasses; c++) {
    Bucket &bucket = buckets[c];
    const int wanted = DivideUp(bucket.tiles, DivideUp(kTilesPerBlock[c], refinement));
    bucket.blocks_per_pass = Clamp(wanted, 1, kMaxBlocksPerPass);
    launch.groups[c] = {first_pass, launch.blocks, bucket.blocks_per_pass};
    launch.blocks += bucket.count * bucket.blocks_per_pass;
    bucket.next = first_pass;
    first_pass += bucket.count;
  }
  return launch;
}

}  // namespace

std::vector<gpu::PassLaunch> Schedule(const std::vector<Pass> &passes, gpu::TiledPass *ordered) {
  std::vector<Bucket> buckets;  // kCostClasses for each launch
  std::vector<size_t> bucket_of;
  bucket_of.reserve(passes.size());
  size_t launch = 0;
  for (const Pass &pass : passes) {
    buckets.resize(Max(buckets.size(), (launch + 1) * kCostClasses));
    bucket_of.push_back(launch * kCostClasses + CostClass(pass));
    Bucket &bucket = buckets[bucket_of.back()];
    bucket.count++;
    bucket.tiles = Max(bucket.tiles, TilesAlong(pass.source.height, gpu::kTileSideBits) *
                                         TilesAlong(pass.source.width, gpu::kTileSideBits));
    launch = pass.last ? 0 : launch + 1;
  }

  std::vector<gpu::PassLaunch> launches;
  int first_pass = 0;
  for (size_t i = 0; i < buckets.size(); i += kCostClasses) {
    launches.push_back(PlanLaunch(&buckets[i], first_pass));
  }
  for (size_t i = 0; i < passes.size(); i++) {
    Bucket &bucket = buckets[bucket_of[i]];
    ordered[bucket.next++] = Tiled(passes[i], bucket.blocks_per_pass);
  }
  return launches;
}

}  // namespace daliforge_ops
