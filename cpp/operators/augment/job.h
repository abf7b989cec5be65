// A batch whose steps are drawn, ready to run on either device.
#pragma once

#include <daliforge/devices.h>

#include <vector>

#include "augment/passes.h"

namespace daliforge_ops {

class AugmentJob {
 public:
  AugmentJob(const Format &format, uint32_t fill) : format_(format), fill_(fill) {}

  void Reserve(size_t frames) {
    frames_.reserve(frames);
    passes_.reserve(2 * frames);
  }

  // Returns the end of the frame's output, which is dense and must not overlap the input.
  uint8_t *Add(Image input, uint8_t *output, const AugmentDraw &draw);

  void Run(daliforge::Cpu &threads) const;
  // One launch for each pass of the frame that has the most.
  void Run(daliforge::Gpu &context) const;

 private:
  struct Frame {
    Image input;
    uint8_t *output;
    size_t first_pass;
    int passes;
    PassMemory memory;
  };

  void RunFrame(const Frame &frame) const;
  std::vector<Pass> BoundPasses(uint8_t *scratch, uint8_t *measures) const;

  Format format_;
  uint32_t fill_;
  std::vector<Frame> frames_;
  std::vector<Pass> passes_;
  std::vector<Erasure> erasures_;
  size_t scratch_bytes_ = 0, measure_bytes_ = 0;
};

}  // namespace daliforge_ops
