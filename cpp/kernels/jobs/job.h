// A batch whose draws are made, ready to run on either device.
#pragma once

#include <cstddef>
#include <cstdint>

namespace daliforge_ops {

// A stream of the current device, and memory that stays valid for the work queued on it. A job
// asks for each kind at most once. Both are aligned to 16 bytes.
class GpuContext {
 public:
  virtual ~GpuContext() = default;
  virtual void *stream() const = 0;
  virtual uint8_t *DeviceMemory(size_t bytes) = 0;
  virtual uint8_t *HostMemory(size_t bytes) = 0;
};

class Job {
 public:
  virtual ~Job() = default;
  // The number of frames. They may run in any order, on any threads.
  virtual size_t size() const = 0;
  virtual void RunOnCpu(size_t frame) const = 0;
  // Queues all frames and returns without waiting.
  virtual void RunOnGpu(GpuContext &context) const = 0;
};

// Shares out one allocation: Reserve returns the offset of each piece.
class Arena {
 public:
  size_t Reserve(size_t bytes) {
    const size_t offset = size_;
    size_ += (bytes + 15) / 16 * 16;
    return offset;
  }
  size_t size() const { return size_; }

 private:
  size_t size_ = 0;
};

}  // namespace daliforge_ops
