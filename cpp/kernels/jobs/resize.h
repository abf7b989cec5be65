#pragma once

#include <vector>

#include "kernels/draw/recipes.h"
#include "kernels/jobs/job.h"

namespace daliforge_ops {

class ResizeJob final : public Job {
 public:
  // Returns the end of the frame's output, which is dense HWC.
  uint8_t *Add(Image input, uint8_t *output, const ResizeDraw &draw);

  size_t size() const override { return frames_.size(); }
  void RunOnCpu(size_t frame) const override;
  // Three launches: the weights, and a sweep along each axis.
  void RunOnGpu(GpuContext &context) const override;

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
