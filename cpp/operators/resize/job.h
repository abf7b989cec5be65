// A batch whose crops are drawn, ready to run on either device.
#pragma once

#include <daliforge/devices.h>

#include <vector>

#include "resize/recipe.h"

namespace daliforge_ops {

// The part of the crop that the wanted pixels are made from. Nothing else is read.
Box PartRead(const ResizeDraw &draw);

class ResizeJob {
 public:
  explicit ResizeJob(size_t frames = 0) { frames_.reserve(frames); }

  // Returns the end of the frame's output, which is dense HWC.
  uint8_t *Add(Image input, uint8_t *output, const ResizeDraw &draw);

  void Run(daliforge::Cpu &threads) const;
  // Three launches: the weights, and a sweep along each axis.
  void Run(daliforge::Gpu &context) const;

 private:
  // The sweeps lack what lies in the frame's working memory, until it is bound.
  struct Frame {
    Sweep sweeps[2];
    size_t spans_at[2], weights_at[2], between_at, bytes;

    void Bind(uint8_t *memory, Sweep *bound) const;
  };

  std::vector<Frame> frames_;
};

}  // namespace daliforge_ops
