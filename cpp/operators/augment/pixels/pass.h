// One trip over an image. An image's steps are compiled into as few of these as their order allows:
//
//     source -> sampler -> table -> point steps -> measure -> target
//
// A new pass starts only where a step needs its neighbours, or the whole image, to be finished.
#pragma once

#include "augment/pixels/output.h"
#include "augment/pixels/spatial.h"
#include "augment/pixels/table.h"

namespace daliforge_ops {

constexpr int kMaxPointSteps = 4;

enum class Sampler : uint8_t { kCopy, kSharpen, kWarp, kBlurRows, kBlurColumns };

struct Pass {
  Image source;
  uint8_t *target;  // dense HWC bytes, or the output in the last pass; null if it only measures
  union {
    const void *measured;  // what `table` is made from
    uint8_t *spare;        // a blur sweeps back and forth between this and the target
  };
  void *measure_into;  // zeroed; what the next pass's table is made from
  union {
    Affine affine;  // kWarp
    BoxFilter box;  // kBlurRows, kBlurColumns
    float factor;   // kSharpen, Table::kContrast
  };
  PointStep steps[kMaxPointSteps];
  uint32_t fill;  // kWarp: the packed colour of what lies outside the source
  int first_erasure;
  uint8_t erasures;
  uint8_t step_count;
  Sampler sampler;
  Filter filter;
  Axes axes;
  Table table;
  Table measure;
  bool last;

  DALIFORGE_INLINE bool IsBlur() const { return sampler >= Sampler::kBlurRows; }
};

}  // namespace daliforge_ops
