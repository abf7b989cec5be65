#include <vector>

#include "augment/cpu_blur.h"
#include "augment/cpu_samplers.h"
#include "augment/run.h"

namespace daliforge_ops::cpu {
namespace {

void MakeTable(const Pass &pass, int channel, uint8_t *table) {
  const int pixels = pass.source.height * pass.source.width;
  if (pass.table == Table::kContrast) {
    const int mean = MeanLuma(*static_cast<const LumaSum *>(pass.measured), pixels);
    for (int level = 0; level < kLevels; level++) table[level] = Blend(mean, level, pass.factor);
    return;
  }
  const uint32_t *counts = static_cast<const Histogram *>(pass.measured)->counts[channel];
  int lowest = 0, highest = kLevels - 1;
  while (!counts[lowest]) lowest++;
  while (!counts[highest]) highest--;
  uint32_t darker = 0;
  for (int level = 0; level < kLevels; darker += counts[level++]) {
    table[level] = pass.table == Table::kEqualize
                       ? EqualizeLevel(level, darker, pixels - counts[highest])
                       : AutoContrastLevel(level, lowest, highest);
  }
}

template <class F>
DALIFORGE_INLINE void MapPixels(uint8_t *__restrict r, uint8_t *__restrict g, uint8_t *__restrict b,
                                int width, F f) {
  for (int x = 0; x < width; x++) {
    const Rgb pixel = f(Rgb{r[x], g[x], b[x]});
    r[x] = pixel.r;
    g[x] = pixel.g;
    b[x] = pixel.b;
  }
}

DALIFORGE_INLINE void Measure(const Pass &pass, Row row) {
  const uint8_t *r = row[0], *g = row[1], *b = row[2];
  if (pass.measure == Table::kContrast) {
    uint32_t sum = 0;
    for (int x = 0; x < row.width; x++) sum += Luma({r[x], g[x], b[x]});
    *static_cast<LumaSum *>(pass.measure_into) += sum;
    return;
  }
  auto &counts = static_cast<Histogram *>(pass.measure_into)->counts;
  for (int x = 0; x < row.width; x++) {
    counts[0][r[x]]++;
    counts[1][g[x]]++;
    counts[2][b[x]]++;
  }
}

template <class T>
DALIFORGE_INLINE void JoinChannels(const T *__restrict r, const T *__restrict g,
                                   const T *__restrict b, int width, T *__restrict pixels) {
  for (ptrdiff_t x = 0; x < width; x++) {
    pixels[3 * x] = r[x];
    pixels[3 * x + 1] = g[x];
    pixels[3 * x + 2] = b[x];
  }
}

class PassRunner {
 public:
  PassRunner(const Pass &pass, const Format &format, const Erasure *erasures)
      : pass_(pass),
        format_(pass.last ? format : Format{}),
        erasures_(erasures),
        width_(pass.source.width),
        bytes_(5 * kChannels * width_),
        halves_(format_.type == Type::kFloat16 ? kChannels * width_ : 0),
        floats_(format_.type == Type::kUint8 ? 0 : kChannels * width_) {
    if (pass.table == Table::kNone) return;
    for (int c = 0; c < kChannels; c++) MakeTable(pass, c, table_[c]);
  }

  void Run() {
    const Row row{bytes_.data(), width_};
    for (int y = 0; y < pass_.source.height; y++) {
      Sample(y, row);
      if (pass_.table != Table::kNone) LookUp(row);
      for (int i = 0; i < pass_.step_count; i++) {
        WithPointStep(pass_.steps[i],
                      [&](auto f) { MapPixels(row[0], row[1], row[2], row.width, f); });
      }
      if (pass_.measure != Table::kNone) Measure(pass_, row);
      if (pass_.target) Emit(y, row);
    }
  }

 private:
  void Sample(int y, Row row) {
    uint8_t *spare = row.data + kChannels * width_, *recent = spare + kChannels * width_;
    if (pass_.sampler == Sampler::kCopy) return LoadRow(pass_.source, y, row, spare);
    if (pass_.sampler == Sampler::kSharpen) return SharpenRow(pass_, y, row, recent, spare);
    WithWarpKind(pass_.filter, pass_.axes,
                 [&](auto kind) { WarpRow<decltype(kind)>(pass_, y, row); });
  }

  void LookUp(Row row) const {
    uint8_t *r = row[0], *g = row[1], *b = row[2];
    for (int x = 0; x < row.width; x++) {
      r[x] = table_[0][r[x]];
      g[x] = table_[1][g[x]];
      b[x] = table_[2][b[x]];
    }
  }

  void Emit(int y, Row row) {
    if (format_.type == Type::kUint8) {
      EraseRow(y, row);
      return Store(y, row);
    }
    const Planes<float> floats{floats_.data(), row.width};
    const Format format = format_;
    for (int c = 0; c < kChannels; c++) {
      const uint8_t *__restrict levels = row[c];
      float *__restrict values = floats[c];
      for (int x = 0; x < row.width; x++) values[x] = format.Normalize(levels[x], c);
    }
    EraseRow(y, floats);
    if (format.type == Type::kFloat32) return Store(y, floats);
    const Planes<uint16_t> halves{halves_.data(), row.width};
    for (int i = 0; i < kChannels * row.width; i++) halves.data[i] = HalfBits(floats.data[i]);
    Store(y, halves);
  }

  template <class T>
  void EraseRow(int y, Planes<T> row) const {
    const EraseMode mode = format_.erase_mode;
    for (int i = 0; i < pass_.erasures; i++) {
      const Erasure erasure = erasures_[pass_.first_erasure + i];
      if (y < erasure.box.top || y >= erasure.box.bottom) continue;
      for (int c = 0; c < kChannels; c++) {
        for (int x = erasure.box.left; x < erasure.box.right; x++) {
          row[c][x] = Erased<T>(erasure, mode, x, y, c);
        }
      }
    }
  }

  template <class T>
  void Store(int y, Planes<T> row) const {
    T *target = reinterpret_cast<T *>(pass_.target);
    if (!format_.planar) {
      return JoinChannels(row[0], row[1], row[2], width_, target + y * width_ * kChannels);
    }
    for (int c = 0; c < kChannels; c++) {
      std::memcpy(target + (c * pass_.source.height + y) * width_, row[c], width_ * sizeof(T));
    }
  }

  const Pass &pass_;
  const Format format_;
  const Erasure *erasures_;
  const int width_;
  std::vector<uint8_t> bytes_;  // the row, a spare one, and three recent ones
  std::vector<uint16_t> halves_;
  std::vector<float> floats_;
  uint8_t table_[kChannels][kLevels];
};

}  // namespace

void RunPass(const Pass &pass, const Format &format, const Erasure *erasures) {
  if (pass.IsBlur()) {
    Blur blur(pass);
    return Vectorised([&] { blur.Run(); });
  }
  PassRunner runner(pass, format, erasures);
  Vectorised([&] { runner.Run(); });
}

}  // namespace daliforge_ops::cpu
