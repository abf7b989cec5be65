// The one kernel that runs every kind of pass. A block works on a run of tiles of one pass, so
// every branch on what was drawn is taken by whole blocks.
#pragma once

#include "kernels/gpu/samplers.cuh"
#include "kernels/gpu/tables.cuh"

namespace daliforge_ops::gpu {

// Walks a thread through a block's tiles. Without a window, a tile is simply the next kThreads
// quads in reading order, which keeps the accesses longest.
class Cursor {
 public:
  OPS_DEVICE Cursor(const Image &image, int side, int block, int blocks) {
    const int step = side ? side : kQuad;
    const int across = DivideUp(image.width, step);
    const int tiles =
        side ? across * DivideUp(image.height, side) : DivideUp(across * image.height, kThreads);
    const int share = DivideUp(tiles, blocks), first = block * share;
    left_ = Min(share, tiles - first);
    const int start = side ? first : first * kThreads + threadIdx.x;
    const int stride = side ? 1 : kThreads;
    wrap_x_ = across * step;
    wrap_y_ = side ? side : 1;
    x = start % across * step;
    y = start / across * wrap_y_;
    step_x_ = stride % across * step;
    step_y_ = stride / across * wrap_y_;
  }

  OPS_DEVICE bool Done() const { return left_ <= 0; }

  OPS_DEVICE void Advance() {
    left_--;
    x += step_x_;
    y += step_y_;
    if (x >= wrap_x_) {
      x -= wrap_x_;
      y += wrap_y_;
    }
  }

  int x, y;  // of the tile if it has a window, else of the thread's quad

 private:
  int left_, step_x_, step_y_, wrap_x_, wrap_y_;
};

OPS_DEVICE void MapQuad(const Pass &pass, const LevelTable &table, Quad &quad) {
  const auto each = [&](auto f) {
    OPS_UNROLL
    for (int i = 0; i < kQuad; i++) quad.pixel[i] = f(quad.pixel[i]);
  };
  if (pass.table != Table::kNone) {
    each([&](Rgb p) { return Rgb{table[0][p.r], table[1][p.g], table[2][p.b]}; });
  }
#pragma unroll 1
  for (int i = 0; i < pass.step_count; i++) WithPointStep(pass.steps[i], each);
}

template <class T>
OPS_DEVICE void EraseQuad(const Pass &pass, const Erasure *erasures, EraseMode mode, int x, int y,
                          T (&values)[kQuad * kChannels]) {
#pragma unroll 1
  for (int e = 0; e < pass.erasures; e++) {
    const Erasure erasure = erasures[pass.first_erasure + e];
    const Box &box = erasure.box;
    if (y < box.top || y >= box.bottom || x >= box.right || x + kQuad <= box.left) continue;
    // Each round moves the first pixel to the back, erased or not.
#pragma unroll 1
    for (int at = x; at < x + kQuad; at++) {
      OPS_UNROLL
      for (int c = 0; c < kChannels; c++) {
        const T value = box.Contains(at, y) ? Erased<T>(erasure, mode, at, y, c) : values[c];
        OPS_UNROLL
        for (int i = 0; i + 1 < kQuad; i++) values[3 * i + c] = values[3 * i + 3 + c];
        values[3 * (kQuad - 1) + c] = value;
      }
    }
  }
}

OPS_DEVICE void EmitQuad(const Pass &pass, const Format &format, const Erasure *erasures,
                         const Quad &quad, int x, int y, int count) {
  const Image &image = pass.source;
  const int pixel = y * image.width + x;
  const QuadPlace place = pass.last && format.planar
                              ? QuadPlace{pixel, image.height * image.width, count}
                              : QuadPlace{pixel * kChannels, 0, count};
  int levels[kQuad * kChannels];
  OPS_UNROLL
  for (int i = 0; i < kQuad; i++) {
    levels[3 * i] = quad.pixel[i].r;
    levels[3 * i + 1] = quad.pixel[i].g;
    levels[3 * i + 2] = quad.pixel[i].b;
  }
  if (!pass.last || format.type == Type::kUint8) {
    EraseQuad(pass, erasures, format.erase_mode, x, y, levels);
    return StoreBytes(levels, pass.target, place);
  }
  float values[kQuad * kChannels];
  OPS_UNROLL
  for (int i = 0; i < kQuad * kChannels; i++) values[i] = format.Normalize(levels[i], i % 3);
  EraseQuad(pass, erasures, format.erase_mode, x, y, values);
  if (format.type == Type::kFloat16) {
    const auto pack = [](float a, float b, float c, float d) { return Halves(a, b, c, d); };
    StoreQuad(values, pack, reinterpret_cast<uint16_t *>(pass.target), place);
  } else {
    const auto pack = [](float a, float b, float c, float d) { return Floats(a, b, c, d); };
    StoreQuad(values, pack, reinterpret_cast<uint32_t *>(pass.target), place);
  }
}

struct SharedMemory {
  TiledPass tiled;
  LevelTable table;
  Histogram tally;
  union {  // a pass with a table has no window
    TableScratch scratch;
    uint32_t window[kWindowPixels];
  };
};

OPS_DEVICE void RunTiles(SharedMemory &shared, const Format &format, const Erasure *erasures,
                         int block, int blocks) {
  const Pass &pass = shared.tiled.pass;
  const Window &window = shared.tiled.window;
  Cursor cursor(pass.source, window.side, block, blocks);
  if (cursor.Done()) return;
  if (pass.table != Table::kNone) MakeTable(pass, shared.scratch, shared.table);
  Tally tally(pass.measure, shared.tally);
  __syncthreads();

  // The thread's place within a tile that has a window.
  const int down = window.side ? threadIdx.x * kQuad / window.side : 0;
  const int across = window.side ? threadIdx.x * kQuad - down * window.side : 0;
#pragma unroll 1
  for (; !cursor.Done(); cursor.Advance()) {
    const int x = cursor.x + across, y = cursor.y + down;
    const int count = Min(pass.source.width - x, int{kQuad});
    PackedQuad packed;
    if (window.side) {
      const Staged staged = Stage(pass, window, cursor.x, cursor.y, shared.window);
      if (down >= window.side || count <= 0 || y >= pass.source.height) continue;
      packed = SampleQuad(pass, staged, x, y);
    } else {
      if (y >= pass.source.height) continue;
      packed = LoadQuad(pass.source, x, y);
    }
    Quad quad = Unpack(packed);
    MapQuad(pass, shared.table, quad);
    tally.Add(quad, count);
    if (pass.target) EmitQuad(pass, format, erasures, quad, x, y, count);
  }
  tally.Commit(pass.measure_into);
}

__global__ void __launch_bounds__(kThreads, 4)
    RunPasses(const TiledPass *__restrict__ passes, const PassLaunch launch, const Format format,
              const Erasure *__restrict__ erasures) {
  __shared__ SharedMemory shared;
  PassGroup group = launch.groups[0];
  OPS_UNROLL
  for (int g = 1; g < kCostClasses; g++) {
    if (static_cast<int>(blockIdx.x) >= launch.groups[g].first_block) group = launch.groups[g];
  }
  const uint32_t in_group = blockIdx.x - group.first_block;
  const int index = in_group / group.blocks_per_pass, block = in_group % group.blocks_per_pass;
  CopyToShared(passes[group.first_pass + index], shared.tiled);

  if (shared.tiled.pass.IsBlur()) {
    BlurLines(shared.tiled.pass, block, group.blocks_per_pass);
  } else {
    RunTiles(shared, format, erasures, block, group.blocks_per_pass);
  }
}

}  // namespace daliforge_ops::gpu
