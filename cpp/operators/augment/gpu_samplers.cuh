// Two ways for a thread to get its quad of a tile: straight from the source, or by sampling a
// window of the source in shared memory. All threads of a block make every call.
#pragma once

#include "augment/run.h"
#include "common/quad.cuh"

namespace daliforge_ops::gpu {

struct Spot {
  int x, y;
};

// A copy of whole quads. It loads a tile ahead, so that memory is busy while the thread computes.
class DirectReader {
 public:
  static constexpr bool kWholeQuads = true;

  OPS_DEVICE DirectReader(const TiledPass &tiled, uint32_t *)
      : source_(tiled.pass.source), mirrored_(source_.pixel_stride < 0) {
    if (mirrored_) source_.data -= (kQuad - 1) * kChannels;
  }

  OPS_DEVICE void Prepare(Spot) { current_ = ahead_; }

  OPS_DEVICE void Prefetch(Spot at) {
    if (at.x < source_.width && at.y < source_.height) ahead_ = LoadWords(source_.At(at.x, at.y));
  }

  OPS_DEVICE Quad Read(Spot) const { return Unpack(PixelsOf(current_, mirrored_)); }

 private:
  Image source_;
  bool mirrored_;
  Words current_{}, ahead_{};
};

// A channel's level as the low word of 2^52 + level. Doubles of that form subtract exactly, which
// is quicker than converting integers.
struct Biased {
  double value;

  OPS_DEVICE explicit Biased(int level) { value = __hiloint2double(0x43300000, level); }
  OPS_DEVICE double operator-(Biased other) const { return value - other.value; }
};

struct ToReal {
  OPS_DEVICE double operator()(Biased tap) const { return tap.value - 0x1p52; }
  OPS_DEVICE double operator()(double difference) const { return difference; }
};

class WindowReader {
 public:
  static constexpr bool kWholeQuads = false;

  OPS_DEVICE WindowReader(const TiledPass &tiled, uint32_t *pixels)
      : tiled_(tiled), pixels_(pixels) {}

  // Loads the window of the tile at `tile`. The border repeats beyond the image.
  OPS_DEVICE void Prepare(Spot tile) {
    const Window window = tiled_.window;
    const Image &source = tiled_.pass.source;
    const Spot least = tiled_.pass.sampler == Sampler::kWarp ? LeastSource(tile) : tile;
    const int left = (least.x - window.margin_x) & ~3, top = least.y - window.margin_y;
    origin_ = top * window.Pitch() + left;
    // Such a tile is all fill colour.
    if (left > source.width || left + window.width < 0 || top > source.height ||
        top + window.height < 0) {
      return;
    }
    __syncthreads();
    if (tiled_.whole_quads) {
      Load(window, left, top, [source = source](int x, int y) { return WholeQuad(source, x, y); });
    } else {
      Load(window, left, top, [&](int x, int y) { return LoadQuad(source, x, y); });
    }
    __syncthreads();
  }

  OPS_DEVICE void Prefetch(Spot) {}

  OPS_DEVICE Quad Read(Spot at) const {
    const Pass &pass = tiled_.pass;
    const int pitch = tiled_.window.Pitch();
    if (pass.sampler == Sampler::kWarp) {
      Quad quad;
      WithWarpKind(pass.filter, pass.axes,
                   [&](auto kind) { quad = Warp<decltype(kind)>(pass, pitch, at); });
      return quad;
    }
    const uint32_t *pixels = Taps(at.x, at.y, pitch);
    if (pass.sampler == Sampler::kSharpen) return Sharpened(pass, pixels, pitch, at);
    return Unpack({{pixels[0], pixels[1], pixels[2], pixels[3]}});
  }

 private:
  // Both coordinates are monotonic in x and in y, so each is least at one of the tile's corners.
  OPS_DEVICE Spot LeastSource(Spot tile) const {
    const Affine &m = tiled_.pass.affine;
    const double x = tile.x + 0.5, y = tile.y + 0.5, reach = (1 << tiled_.side_bits) - 1;
    const auto end = [&](double start, double slope) { return slope < 0 ? start + reach : start; };
    return {PlaceOf(m.X(end(x, m.xx), end(y, m.xy))).index,
            PlaceOf(m.Y(end(x, m.yx), end(y, m.yy))).index};
  }

  static OPS_DEVICE PackedQuad WholeQuad(const Image &source, int x, int y) {
    const bool mirrored = source.pixel_stride < 0;
    const int inside = Clamp(x, 0, source.width - kQuad);
    const PackedQuad quad =
        PixelsOf(LoadWords(source.At(mirrored ? inside + kQuad - 1 : inside, y)), mirrored);
    if (x == inside) return quad;
    const uint32_t border = x < 0 ? quad.pixel[0] : quad.pixel[kQuad - 1];
    return {{border, border, border, border}};
  }

  // A thread keeps to one column of quads.
  template <class LoadOne>
  OPS_DEVICE void Load(const Window &window, int left, int top, LoadOne load) {
    const int row = threadIdx.x * window.reciprocal >> 16;
    const int column = threadIdx.x * kQuad - row * window.width;
    if (row >= window.rows_at_once) return;
    const int last = tiled_.pass.source.height - 1;
#pragma unroll 1
    for (int y = row; y < window.height; y += window.rows_at_once) {
      const PackedQuad quad = load(left + column, Clamp(top + y, 0, last));
      DALIFORGE_UNROLL
      for (int i = 0; i < kQuad; i++) pixels_[y * window.Pitch() + column + i] = quad.pixel[i];
    }
  }

  OPS_DEVICE const uint32_t *Taps(int x, int y, int pitch) const {
    return pixels_ + (y * pitch + x - origin_);
  }

  template <class Kind>
  OPS_DEVICE Quad Warp(const Pass &pass, int pitch, Spot at) const {
    const double height = pass.source.height, width = pass.source.width, y = at.y + 0.5;
    double x = at.x + 0.5;
    Quad quad{};
    // A loop that is not unrolled cannot index registers, so the pixels are shifted through them.
    constexpr int kUnrolled = Kind::filter == Filter::kBilinear ? kQuad : 1;
#pragma unroll kUnrolled
    for (int i = 0; i < kQuad; i++, x += 1) {
      Place across{at.x + i, 0}, down{at.y, 0};
      Rgb pixel = daliforge_ops::Unpack(pass.fill);
      if (Locate<Kind::axes>(pass.affine, height, width, x, y, across, down)) {
        const uint32_t *taps = Taps(across.index, down.index, pitch);
        pixel = EachChannel({0, 1, 2}, [&](int c) {
          const auto tap = [&](int k, int j) { return Biased(ChannelOf(taps[j * pitch + k], c)); };
          const int level = static_cast<int>(
              SampleWarp<Kind::filter, Kind::axes>(tap, ToReal{}, across.fraction, down.fraction));
          return Kind::filter == Filter::kBicubic ? Clamp(level, 0, 255) : level;
        });
      }
      quad = {{quad.pixel[1], quad.pixel[2], quad.pixel[3], pixel}};
    }
    return quad;
  }

  // Red and blue are summed side by side in one word. The border stays as it is.
  static OPS_DEVICE Quad Sharpened(const Pass &pass, const uint32_t *pixels, int pitch, Spot at) {
    uint32_t red_and_blue[kQuad + 2] = {}, green[kQuad + 2] = {};
    DALIFORGE_UNROLL
    for (int i = 0; i < 3 * (kQuad + 2); i++) {
      const uint32_t tap = pixels[(i % 3 - 1) * pitch + i / 3 - 1];
      red_and_blue[i / 3] += tap & 0xff00ff;
      green[i / 3] += ChannelOf(tap, 1);
    }
    Quad quad = Unpack({{pixels[0], pixels[1], pixels[2], pixels[3]}});
    const bool edge_row = at.y == 0 || at.y == pass.source.height - 1;
    DALIFORGE_UNROLL
    for (int i = 0; i < kQuad; i++) {
      const bool edge = edge_row || at.x + i == 0 || at.x + i == pass.source.width - 1;
      const float factor = edge ? 1.0f : pass.factor;
      const uint32_t outer = red_and_blue[i] + red_and_blue[i + 1] + red_and_blue[i + 2];
      const Rgb p = quad.pixel[i];
      quad.pixel[i] = {Sharpen(p.r, outer & 0xffff, factor),
                       Sharpen(p.g, green[i] + green[i + 1] + green[i + 2], factor),
                       Sharpen(p.b, outer >> 16, factor)};
    }
    return quad;
  }

  const TiledPass &tiled_;
  uint32_t *pixels_;
  int origin_ = 0;  // what the source's pixel (0, 0) lies before the window, at the window's pitch
};

}  // namespace daliforge_ops::gpu
