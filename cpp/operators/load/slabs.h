// The host memory of batches, in a few large pieces, so that a batch takes few uploads.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

namespace daliforge_ops::load {

struct Slab {
  Slab(size_t bytes, bool pinned);
  ~Slab();
  Slab(const Slab &) = delete;
  Slab &operator=(const Slab &) = delete;

  uint8_t *data;
  const size_t size;
  const bool pinned;
  uint64_t last_used = 0;
};

// Keeps slabs for later batches, because pinning is slow and unpinning waits for the GPU. Those
// that only an unusually large batch needed are freed a few hundred batches later.
class SlabPool {
 public:
  // The memory is pinned for `device`, unless that is negative.
  explicit SlabPool(int device) : device_(device) {}

  // A new thread calls this before it takes any.
  void PrepareThread() const;
  std::unique_ptr<Slab> Take(size_t bytes);
  void GiveBack(std::unique_ptr<Slab> slab);
  size_t bytes_taken() const { return bytes_taken_; }

 private:
  const int device_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Slab>> spare_;  // the last to come back is last
  uint64_t takings_ = 0;
  std::atomic<size_t> bytes_taken_ = 0;
};

// The slabs of one batch.
class Slabs {
 public:
  explicit Slabs(std::shared_ptr<SlabPool> pool) : pool_(std::move(pool)) {}
  ~Slabs();

  // From any thread. Pieces are aligned to 16 bytes, and those of different slabs never touch.
  uint8_t *Take(size_t bytes);

 private:
  const std::shared_ptr<SlabPool> pool_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Slab>> slabs_;
  size_t used_ = 0;  // of the last
};

}  // namespace daliforge_ops::load
