// The one kernel that runs every kind of pass. A block works on a run of tiles of one pass, so
// every branch on what was drawn is taken by whole blocks.
#include "augment/gpu_blur.cuh"
#include "augment/gpu_samplers.cuh"
#include "augment/gpu_tables.cuh"

namespace daliforge_ops::gpu {

OPS_DEVICE void MapQuad(const Pass &pass, const LevelTable &table, Quad &quad) {
  const auto each = [&](auto f) {
    DALIFORGE_UNROLL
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
      DALIFORGE_UNROLL
      for (int c = 0; c < kChannels; c++) {
        const T value = box.Contains(at, y) ? Erased<T>(erasure, mode, at, y, c) : values[c];
        DALIFORGE_UNROLL
        for (int i = 0; i + 1 < kQuad; i++) values[3 * i + c] = values[3 * i + 3 + c];
        values[3 * (kQuad - 1) + c] = value;
      }
    }
  }
}

OPS_DEVICE void EmitQuad(const Pass &pass, const Format &format, const Erasure *erasures,
                         const Quad &quad, int x, int y, int count, bool whole) {
  const Image &image = pass.source;
  const int pixel = y * image.width + x;
  const QuadPlace place = pass.last && format.planar
                              ? QuadPlace{pixel, image.height * image.width, count, whole}
                              : QuadPlace{pixel * kChannels, 0, count, whole};
  int levels[kQuad * kChannels];
  DALIFORGE_UNROLL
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
  DALIFORGE_UNROLL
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

static_assert(sizeof(TiledPass) <= kThreads, "a thread copies each byte to shared memory");

struct SharedMemory {
  TiledPass tiled;
  LevelTable table;
  Histogram tally;
  union {  // the table is made before the first window is loaded
    TableScratch scratch;
    uint32_t window[kWindowPixels];
  };
};

template <class Reader>
OPS_DEVICE void RunTiles(SharedMemory &shared, const Format &format, const Erasure *erasures,
                         uint32_t first, int count) {
  const TiledPass &tiled = shared.tiled;
  const Pass &pass = tiled.pass;
  constexpr bool kWholeQuads = Reader::kWholeQuads;
  const int bits = kWholeQuads ? kTileSideBits : tiled.side_bits, side = 1 << bits;
  const int row = first / tiled.tiles_across, column = first - row * tiled.tiles_across;
  // A smaller tile has fewer quads than there are threads.
  const bool has_quad = kWholeQuads || static_cast<int>(threadIdx.x) * kQuad < side * side;
  Spot next{column << bits | static_cast<int>(threadIdx.x * kQuad & (side - 1)),
            row << bits | static_cast<int>(threadIdx.x * kQuad >> bits & (side - 1))};
  Reader reader(tiled, shared.window);
  reader.Prefetch(next);

  if (pass.table != Table::kNone) MakeTable(pass, shared.scratch, shared.table);
  Tally tally(pass.measure, shared.tally);
  __syncthreads();
#pragma unroll 1
  while (count--) {
    const Spot at = next;
    reader.Prepare({at.x & -side, at.y & -side});
    const bool row_goes_on = (at.x & -side) + side < pass.source.width;
    next = row_goes_on ? Spot{at.x + side, at.y} : Spot{at.x & (side - 1), at.y + side};
    if (count) reader.Prefetch(next);
    if (!has_quad || at.x >= pass.source.width || at.y >= pass.source.height) continue;
    Quad quad = reader.Read(at);
    MapQuad(pass, shared.table, quad);
    const int pixels = kWholeQuads ? kQuad : Min(pass.source.width - at.x, int{kQuad});
    tally.Add(quad, pixels);
    if (!pass.target) continue;
    EmitQuad(pass, format, erasures, quad, at.x, at.y, pixels, kWholeQuads || tiled.whole_quads);
  }
  tally.Commit(pass.measure_into);
}

// Four blocks to a multiprocessor: 64 registers a thread.
__global__ void __launch_bounds__(kThreads, 4)
    RunPasses(const TiledPass *__restrict__ passes, const PassLaunch launch, const Format format,
              const Erasure *__restrict__ erasures) {
  __shared__ SharedMemory shared;
  PassGroup group = launch.groups[0];
  DALIFORGE_UNROLL
  for (int g = 1; g < kCostClasses; g++) {
    if (static_cast<int>(blockIdx.x) >= launch.groups[g].first_block) group = launch.groups[g];
  }
  const uint32_t in_group = blockIdx.x - group.first_block;
  const int index = in_group / group.blocks_per_pass, block = in_group % group.blocks_per_pass;
  if (threadIdx.x < sizeof(TiledPass)) {
    reinterpret_cast<char *>(&shared.tiled)[threadIdx.x] =
        reinterpret_cast<const char *>(passes + group.first_pass + index)[threadIdx.x];
  }
  __syncthreads();

  const TiledPass &tiled = shared.tiled;
  if (tiled.pass.IsBlur()) return BlurLines(tiled.pass, block, group.blocks_per_pass);
  const int first = block * tiled.tiles_per_block;
  const int count = Min(tiled.tiles_per_block, tiled.tiles - first);
  if (count <= 0) return;
  if (tiled.pass.sampler == Sampler::kCopy && tiled.whole_quads) {
    RunTiles<DirectReader>(shared, format, erasures, first, count);
  } else {
    RunTiles<WindowReader>(shared, format, erasures, first, count);
  }
}

void LaunchPasses(const TiledPass *passes, const PassLaunch &launch, const Format &format,
                  const Erasure *erasures, daliforge::GpuStream stream) {
  RunPasses<<<launch.blocks, kThreads, 0, stream>>>(passes, launch, format, erasures);
  daliforge::CheckGpu(DALIFORGE_GPU(GetLastError)());
}

}  // namespace daliforge_ops::gpu
