// Operations that first measure the whole image and then map its levels through a table.
#pragma once

#include "augment/pixels/point.h"

namespace daliforge_ops {

constexpr int kLevels = 256;

enum class Table : uint8_t { kNone, kContrast, kAutoContrast, kEqualize };

// What is measured for a table: the sum of the luma for kContrast, else each channel's histogram.
using LumaSum = unsigned long long;
struct Histogram {
  uint32_t counts[kChannels][kLevels];
};

DALIFORGE_INLINE int MeanLuma(LumaSum sum, int pixels) {
  return static_cast<int>(static_cast<double>(sum) / pixels + 0.5);
}

// `lowest` and `highest` are the extreme levels that the channel holds.
DALIFORGE_INLINE int AutoContrastLevel(int level, int lowest, int highest) {
  if (highest <= lowest) return level;
  const double scale = 255.0 / (highest - lowest);
  return Clamp(static_cast<int>(level * scale + -lowest * scale), 0, 255);
}

// `darker` pixels lie below `level`, and `spread` pixels below the channel's highest level.
DALIFORGE_INLINE int EqualizeLevel(int level, uint32_t darker, uint32_t spread) {
  const uint32_t step = spread / 255;
  return step == 0 ? level : static_cast<int>(Min((step / 2 + darker) / step, 255u));
}

}  // namespace daliforge_ops
