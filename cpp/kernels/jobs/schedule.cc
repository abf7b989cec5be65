#include "kernels/jobs/schedule.h"

#include <cmath>

#include "kernels/draw/steps.h"

namespace daliforge_ops {
namespace {

using gpu::kCostClasses;

// The dearer a pass, the fewer tiles a block takes, and the earlier its blocks start: a launch
// then ends with all multiprocessors busy.
int kTilesPerBlock[kCostClasses] = {1, 2, 7};
// A launch with fewer blocks than this is split more finely.
int kEnoughBlocks = 1024;
// Bounds the idle blocks of small images that share a launch with a huge one.
constexpr int kMaxBlocksPerPass = 1024;

int CostClass(const Pass &pass) {
  if (pass.IsBlur() || (pass.sampler == Sampler::kWarp && pass.axes == Axes::kBoth)) return 0;
  return pass.sampler == Sampler::kCopy ? 2 : 1;
}

gpu::Window WindowOf(const Pass &pass, int side) {
  if (pass.sampler == Sampler::kSharpen) return {side, side + 8, side + 2, 1, 1};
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
  return {side, RoundUp(width, 4), height, margin_x, margin_y};
}

// The largest tile whose source pixels fit in shared memory.
gpu::Window FittedWindow(const Pass &pass) {
  static_assert((3 * (kMaxShear + 1) + 13) * 5 <= gpu::kWindowPixels, "the smallest tile must fit");
  if (pass.sampler != Sampler::kWarp && pass.sampler != Sampler::kSharpen) return {};
  gpu::Window window = WindowOf(pass, gpu::kTileSide);
  while (window.Pitch() * window.height > gpu::kWindowPixels) {
    window = WindowOf(pass, window.side / 2);
  }
  return window;
}

struct Bucket {
  int count = 0, tiles = 0, next = 0;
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
    const int per_pass = Clamp(wanted, 1, kMaxBlocksPerPass);
    launch.groups[c] = {first_pass, launch.blocks, per_pass};
    launch.blocks += bucket.count * per_pass;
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
    const int pixels = pass.source.height * pass.source.width;
    bucket.count++;
    bucket.tiles = Max(bucket.tiles, DivideUp(pixels, gpu::kTileSide * gpu::kTileSide));
    launch = pass.last ? 0 : launch + 1;
  }

  std::vector<gpu::PassLaunch> launches;
  int first_pass = 0;
  for (size_t i = 0; i < buckets.size(); i += kCostClasses) {
    launches.push_back(PlanLaunch(&buckets[i], first_pass));
  }
  for (size_t i = 0; i < passes.size(); i++) {
    ordered[buckets[bucket_of[i]].next++] = {passes[i], FittedWindow(passes[i])};
  }
  return launches;
}

}  // namespace daliforge_ops
