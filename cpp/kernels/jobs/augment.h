#pragma once

#include <vector>

#include "kernels/jobs/job.h"
#include "kernels/jobs/passes.h"

namespace daliforge_ops {

class AugmentJob final : public Job {
 public:
  AugmentJob(const Format &format, uint32_t fill) : format_(format), fill_(fill) {}

  void Reserve(size_t frames) {
    frames_.reserve(frames);
    passes_.reserve(2 * frames);
  }

  // Returns the end of the frame's output, which is dense and must not overlap the input.
  uint8_t *Add(Image input, uint8_t *output, const AugmentDraw &draw);

  size_t size() const override { return frames_.size(); }
  void RunOnCpu(size_t frame) const override;
  // One launch for each pass of the frame that has the most.
  void RunOnGpu(GpuContext &context) const override;

 private:
  struct Frame {
    Image input;
    uint8_t *output;
    size_t first_pass;
    int passes;
    PassMemory memory;
  };

  std::vector<Pass> BoundPasses(uint8_t *scratch, uint8_t *measures) const;

  Format format_;
  uint32_t fill_;
  std::vector<Frame> frames_;
  std::vector<Pass> passes_;
  std::vector<Erasure> erasures_;
  size_t scratch_bytes_ = 0, measure_bytes_ = 0;
};

}  // namespace daliforge_ops
