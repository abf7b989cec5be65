#pragma once

#include <vector>

#include "kernels/jobs/job.h"
#include "kernels/pixels/mix.h"

namespace daliforge_ops {

class MixJob final : public Job {
 public:
  explicit MixJob(const Smoothing &smoothing) : smoothing_(smoothing) {}

  void Add(const MixItem &item) { items_.push_back(item); }

  size_t size() const override { return items_.size(); }
  void RunOnCpu(size_t frame) const override;
  // One launch, for the images and their labels.
  void RunOnGpu(GpuContext &context) const override;

 private:
  Smoothing smoothing_;
  std::vector<MixItem> items_;
};

}  // namespace daliforge_ops
