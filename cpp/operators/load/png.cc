// PNG files of up to 8 bits a sample. zlib-ng inflates them as far as the part's last row, and the
// filters are undone as far as its last column, which libpng cannot be asked to do.
#include <zlib-ng.h>

#include <cstring>
#include <vector>

#include "load/formats.h"
#include "load/source.h"

namespace daliforge_ops::load {
namespace {

using namespace std::string_view_literals;

constexpr int kRows = 4;         // that are unfiltered together
constexpr int kRowPadding = 16;  // on each side, which Unfilter reads and writes

// The rows of the IDAT chunks, each after its filter's number.
class Inflater {
 public:
  explicit Inflater(std::vector<std::string_view> chunks) : chunks_(std::move(chunks)) {
    if (zng_inflateInit(&stream_) != Z_OK) throw std::bad_alloc();
    zng_inflateValidate(&stream_, 0);  // The chunks have checksums of their own.
  }
  ~Inflater() { zng_inflateEnd(&stream_); }
  Inflater(const Inflater &) = delete;

  bool Fill(uint8_t *target, size_t bytes) {
    stream_.next_out = target;
    stream_.avail_out = bytes;
    while (stream_.avail_out) {
      while (!stream_.avail_in && next_ < chunks_.size()) {
        stream_.next_in = reinterpret_cast<const uint8_t *>(chunks_[next_].data());
        stream_.avail_in = chunks_[next_++].size();
      }
      const int status = zng_inflate(&stream_, Z_NO_FLUSH);
      if (status != Z_OK) return status == Z_STREAM_END && !stream_.avail_out;
    }
    return true;
  }

 private:
  const std::vector<std::string_view> chunks_;
  size_t next_ = 0;
  zng_stream stream_{};
};

// One pixel of each of kRows rows, in four bytes each. Those beyond a pixel's own are ignored.
using Lanes = uint8_t __attribute__((vector_size(4 * kRows)));
using Pixels = uint32_t __attribute__((vector_size(4 * kRows)));

uint32_t PixelAt(const uint8_t *bytes) {
  uint32_t word;
  std::memcpy(&word, bytes, sizeof word);
  return word;
}

Pixels ToNextRow(Pixels pixels) {
#if __clang__
  return __builtin_shufflevector(pixels, Pixels{}, 4, 0, 1, 2);
#else
  return __builtin_shuffle(pixels, Pixels{}, Pixels{4, 0, 1, 2});
#endif
}

Lanes Distance(Lanes a, Lanes b) { return (a > b ? a : b) - (a < b ? a : b); }

// Whichever neighbour is nearest to left + above - corner.
Lanes Paeth(Lanes left, Lanes above, Lanes corner) {
  const Lanes from_left = Distance(above, corner), from_above = Distance(left, corner);
  // If both lie on one side of the corner, it is the furthest of the three.
  const Lanes from_corner =
      Lanes((left >= corner) == (above >= corner)) | Distance(from_left, from_above);
  const Lanes least = from_above < from_corner ? from_above : from_corner;
  return from_left <= least ? left : from_above <= from_corner ? above : corner;
}

// Each pixel depends on the one to its left and on those above, so each row runs one pixel behind
// the row above it. `stored` has the rows `length` apart, each after its filter's number. `rows`
// has the row above them, and then room for the results, `pitch` apart. A pixel has `step` bytes.
void Unfilter(const uint8_t *stored, int length, int bytes, int step, uint8_t *rows, int pitch) {
  enum { kSub = 1, kUp, kAverage, kPaeth };
  const Pixels filters{stored[0], stored[length], stored[2 * length], stored[3 * length]};
  const Lanes sub = Lanes(filters == +kSub), up = Lanes(filters == +kUp),
              average = Lanes(filters == +kAverage), paeth = Lanes(filters == +kPaeth);
  const int from = length - step, to = pitch - step;
  Lanes left{}, corner{};
  Pixels started{~0u};
  for (int i = 0; i < bytes + (kRows - 1) * step; i += step) {
    const uint8_t *at = stored + 1 + i;
    const Pixels raw{PixelAt(at), PixelAt(at + from), PixelAt(at + 2 * from),
                     PixelAt(at + 3 * from)};
    const Lanes above = Lanes(ToNextRow(Pixels(left)) | Pixels{PixelAt(rows + i)});
    const Lanes mean = (left & above) + ((left ^ above) >> 1);
    const Lanes simple = Lanes(raw & started) + ((left & sub) | (above & up) | (mean & average));
    left = simple + (Paeth(left, above, corner) & paeth);
    corner = above;
    started |= ToNextRow(started);
    for (int k = 0; k < kRows; k++) {
      const uint32_t pixel = Pixels(left)[k];
      std::memcpy(rows + pitch + k * to + i, &pixel, sizeof pixel);
    }
  }
}

// The pixels of one pass of an interlaced file, or of the whole of another.
struct Grid {
  int left, top, step_x, step_y;
};
constexpr Grid kAdam7[] = {{0, 0, 8, 8}, {4, 0, 8, 8}, {0, 4, 4, 8}, {2, 0, 4, 4},
                           {0, 2, 2, 4}, {1, 0, 2, 2}, {0, 1, 1, 2}};

int CountBelow(int end, int first, int step) { return DivideUp(Max(end - first, 0), step); }

struct Png {
  int depth, channels;
  int colours = 0;  // in the palette, which a gray file has too
  uint8_t palette[256][kChannels];
  std::vector<std::string_view> chunks;

  bool ReadChunks(FileBytes file) {
    constexpr int kChannelsOfType[] = {1, 0, 3, 1, 2, 0, 4}, kIndexed = 3;
    const int type = file.Big(25, 1);
    depth = file.Big(24, 1);
    channels = type < 7 ? kChannelsOfType[type] : 0;
    if (!channels || !depth || 8 % depth || (depth < 8 && channels > 1)) return false;
    if (file.Big(8, 4) != 13 || file.Big(26, 2) || file.Big(28, 1) > 1) return false;
    if (type != kIndexed && channels < 3) colours = 1 << depth;
    for (int i = 0; i < colours; i++) std::memset(palette[i], i * 255 / (colours - 1), kChannels);
    for (size_t at = 8, length; at + 12 + (length = file.Big(at, 4)) <= file.size();) {
      const std::string_view name = file.substr(at + 4, 4), content = file.substr(at + 8, length);
      if (name != "IDAT"sv && !chunks.empty()) return channels > 1 || colours;
      if (zng_crc32_z(0, file.bytes() + at + 4, length + 4) != file.Big(at + 8 + length, 4)) break;
      if (name == "IHDR"sv && at != 8) break;
      if (name == "IDAT"sv) chunks.push_back(content);
      if (name == "PLTE"sv && type == kIndexed) {
        if (length > sizeof palette) break;
        colours = length / kChannels;
        std::memcpy(palette, content.data(), length);
      }
      at += 12 + length;
    }
    return false;
  }

  // Writes pixels [first, end) of a row, `stride` bytes apart.
  bool ToRgb(const uint8_t *row, int first, int end, uint8_t *rgb, int stride) const {
    if (channels == kChannels && stride == kChannels) {
      return std::memcpy(rgb, row + first * kChannels, (end - first) * kChannels);
    }
    for (int x = first; x < end; x++) {
      const uint8_t *colour = row + x * channels;
      if (channels < kChannels) {
        const int bit = x * channels * depth;
        const int index = row[bit / 8] >> (8 - depth - bit % 8) & ((1 << depth) - 1);
        if (index >= colours) return false;
        colour = palette[index];
      }
      std::memcpy(rgb + (x - first) * stride, colour, kChannels);
    }
    return true;
  }

  bool DecodePass(Inflater &inflater, Grid grid, int rows, Size size, Box part,
                  uint8_t *rgb) const {
    constexpr int kBytesAtOnce = 1 << 17;  // With less, zlib spends more on its window.
    const auto bytes_before = [&](int x) {
      return DivideUp(CountBelow(x, grid.left, grid.step_x) * channels * depth, 8);
    };
    const int length = 1 + bytes_before(size.width), needed = bytes_before(part.right);
    const int first = CountBelow(part.left, grid.left, grid.step_x);
    const int end = CountBelow(part.right, grid.left, grid.step_x);
    if (length == 1) return true;  // An empty pass has no rows.
    const int at_once = RoundUp(Min(DivideUp(kBytesAtOnce, length), rows), kRows);
    const int pitch = needed + 2 * kRowPadding;
    std::vector<uint8_t> raw(at_once * length + 2 * kRowPadding), undone((1 + kRows) * pitch);
    uint8_t *const inflated = raw.data() + kRowPadding, *const above = undone.data() + kRowPadding;
    for (int i = 0, y = grid.top; i < rows; i++, y += grid.step_y) {
      if (i % at_once == 0 && !inflater.Fill(inflated, Min(at_once, rows - i) * length))
        return false;
      if (y >= part.bottom || first == end) continue;
      const uint8_t *stored = inflated + i % at_once * length;
      if (*stored > 4) return false;  // There is no such filter.
      if (i % kRows == 0) {
        std::memcpy(above, above + kRows * pitch, needed);
        Unfilter(stored, length, needed, channels, above, pitch);
      }
      if (y < part.top) continue;
      const int64_t place =
          int64_t{y - part.top} * part.width() + grid.left + first * grid.step_x - part.left;
      const uint8_t *row = above + (1 + i % kRows) * pitch;
      if (!ToRgb(row, first, end, rgb + place * kChannels, grid.step_x * kChannels)) return false;
    }
    return true;
  }
};

}  // namespace

bool DecodePng(FileBytes file, Size size, Box part, uint8_t *rgb) {
  Png png;
  if (!png.ReadChunks(file)) return false;
  Inflater inflater(png.chunks);
  if (!file.Big(28, 1)) return png.DecodePass(inflater, {0, 0, 1, 1}, part.bottom, size, part, rgb);
  for (const Grid &grid : kAdam7) {
    const int bottom = &grid + 1 == std::end(kAdam7) ? part.bottom : size.height;
    const int rows = CountBelow(bottom, grid.top, grid.step_y);
    if (!png.DecodePass(inflater, grid, rows, size, part, rgb)) return false;
  }
  return true;
}

}  // namespace daliforge_ops::load
