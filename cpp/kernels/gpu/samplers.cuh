// Warping and sharpening, from a window of the source in shared memory, and blurring.
#pragma once

#include "kernels/gpu/quad.cuh"

namespace daliforge_ops::gpu {

// Source pixels, packed, with the border repeated beyond the image.
struct Staged {
  const uint32_t *pixels;
  int left, top, pitch;

  OPS_DEVICE const uint32_t *At(int x, int y) const {
    return pixels + ((y - top) * pitch + (x - left));
  }
};

// Loads what the tile at (x, y) needs. All threads of the block must call it.
OPS_DEVICE Staged Stage(const Pass &pass, const Window &window, int x, int y, uint32_t *pixels) {
  if (pass.sampler == Sampler::kWarp) {
    // Both coordinates are monotonic in x and in y, so each is least at one of the corners.
    const Affine &m = pass.affine;
    const auto corner = [&](int start, double slope) {
      return slope < 0 ? start + window.side - 1 : start;
    };
    const int left = PlaceOf(m.X(corner(x, m.xx), corner(y, m.xy))).index;
    y = PlaceOf(m.Y(corner(x, m.yx), corner(y, m.yy))).index;
    x = left;
  }
  const Staged staged{pixels, (x - window.margin_x) & ~3, y - window.margin_y, window.Pitch()};
  const Image &source = pass.source;
  // Such a tile is all fill colour.
  if (staged.left > source.width || staged.left + window.width < 0 || staged.top > source.height ||
      staged.top + window.height < 0) {
    return staged;
  }
  __syncthreads();
  const int quads = window.width / kQuad;
  for (int i = threadIdx.x; i < quads * window.height; i += kThreads) {
    const int row = SmallQuotient(i, quads), column = (i - row * quads) * kQuad;
    const PackedQuad quad =
        LoadQuad(source, staged.left + column, Clamp(staged.top + row, 0, source.height - 1));
    OPS_UNROLL
    for (int k = 0; k < kQuad; k++) pixels[row * staged.pitch + column + k] = quad.pixel[k];
  }
  __syncthreads();
  return staged;
}

// Exact, and quicker than the conversion instruction: 2^52 + 2^31 + value has the value's bits.
OPS_DEVICE double ToReal(int value) {
  return __hiloint2double(0x43300000, value ^ 0x80000000) - (0x1p52 + 0x1p31);
}

template <class Kind>
OPS_DEVICE uint32_t WarpPixel(const Pass &pass, const Staged &staged, int x, int y) {
  Place across, down;
  const Size size{pass.source.height, pass.source.width};
  if (!Locate<Kind::axes>(pass.affine, size, x, y, across, down)) return pass.fill;
  const uint32_t *taps = staged.At(across.index, down.index);
  uint32_t pixel = 0;
  OPS_UNROLL
  for (int c = 0; c < kChannels; c++) {
    const int level = static_cast<int>(SampleWarp<Kind::filter, Kind::axes>(
        [&](int i, int j) { return ChannelOf(taps[j * staged.pitch + i], c); },
        [](int value) { return ToReal(value); }, across.fraction, down.fraction));
    pixel |= (Kind::filter == Filter::kBicubic ? Clamp(level, 0, 255) : level) << 8 * c;
  }
  return pixel;
}

OPS_DEVICE uint32_t SharpenPixel(const Pass &pass, const Staged &staged, int x, int y) {
  const uint32_t *taps = staged.At(x, y);
  if (x == 0 || y == 0 || x >= pass.source.width - 1 || y == pass.source.height - 1) return *taps;
  uint32_t red_and_blue = 0, green = 0;
  OPS_UNROLL
  for (int i = 0; i < 9; i++) {
    const uint32_t tap = taps[(i / 3 - 1) * staged.pitch + i % 3 - 1];
    red_and_blue += tap & 0xff00ff;
    green += tap & 0xff00;
  }
  return Sharpen(ChannelOf(*taps, 0), red_and_blue & 0xffff, pass.factor) |
         Sharpen(ChannelOf(*taps, 1), green >> 8, pass.factor) << 8 |
         Sharpen(ChannelOf(*taps, 2), red_and_blue >> 16, pass.factor) << 16;
}

// A loop that is not unrolled cannot index registers, so the pixels are shifted through them.
template <class F>
OPS_DEVICE PackedQuad EachPixel(int x, F pixel_at) {
  PackedQuad quad{};
#pragma unroll 1
  for (int i = 0; i < kQuad; i++) {
    quad = {{quad.pixel[1], quad.pixel[2], quad.pixel[3], pixel_at(x + i)}};
  }
  return quad;
}

OPS_DEVICE PackedQuad SampleQuad(const Pass &pass, const Staged &staged, int x, int y) {
  if (pass.sampler == Sampler::kSharpen) {
    return EachPixel(x, [&](int at) { return SharpenPixel(pass, staged, at, y); });
  }
  PackedQuad quad;
  WithWarpKind(pass.filter, pass.axes, [&](auto kind) {
    quad = EachPixel(x, [&](int at) { return WarpPixel<decltype(kind)>(pass, staged, at, y); });
  });
  return quad;
}

OPS_DEVICE void BlurPixel(const Image &from, const BoxFilter &box, bool along_rows, int x, int y,
                          uint8_t *to) {
  const auto tap = [&](int k) {
    return along_rows ? from.Packed(Clamp(x + k, 0, from.width - 1), y)
                      : from.Packed(x, Clamp(y + k, 0, from.height - 1));
  };
  uint32_t inner[kChannels] = {};
#pragma unroll 1
  for (int k = -box.radius; k <= box.radius; k++) {
    const uint32_t pixel = tap(k);
    OPS_UNROLL
    for (int c = 0; c < kChannels; c++) inner[c] += ChannelOf(pixel, c);
  }
  const uint32_t before = tap(-box.radius - 1), after = tap(box.radius + 1);
  OPS_UNROLL
  for (int c = 0; c < kChannels; c++) {
    to[(y * from.width + x) * kChannels + c] =
        box.Average(inner[c], ChannelOf(before, c) + ChannelOf(after, c));
  }
}

// A block takes whole rows or whole columns, so its three sweeps depend on no other block's.
OPS_DEVICE void BlurLines(const Pass &pass, int block, int blocks) {
  const bool along_rows = pass.sampler == Sampler::kBlurRows;
  Image from = pass.source;
  const int lines = along_rows ? from.height : from.width;
  const int share = Max(DivideUp(lines, blocks), along_rows ? 1 : 8), first = block * share;
  const int count = Min(share, lines - first);
  if (count <= 0) return;
  const int height = along_rows ? count : from.height, width = along_rows ? from.width : count;
#pragma unroll 1
  for (int sweep = 0; sweep < kBlurSweeps; sweep++) {
    uint8_t *to = sweep % 2 ? pass.spare : pass.target;
#pragma unroll 1
    for (int i = threadIdx.x; i < height * width; i += kThreads) {
      const int y = i / width, x = i - y * width;
      BlurPixel(from, pass.box, along_rows, along_rows ? x : first + x, along_rows ? first + y : y,
                to);
    }
    __syncthreads();
    from = DenseImage(to, from.height, from.width);
  }
}

}  // namespace daliforge_ops::gpu
