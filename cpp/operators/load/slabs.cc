#include "load/slabs.h"

#include <daliforge/gpu_api.h>
#include <daliforge/portable.h>

#include <algorithm>

namespace daliforge_ops::load {
namespace {

constexpr size_t kSmallestSlab = 4 << 20, kLargestSharedSlab = 32 << 20;
constexpr uint64_t kTakingsUntilStale = 4096;

// It has room for several such pieces, so that little is left over at its end.
size_t SlabSizeFor(size_t piece) {
  size_t size = kSmallestSlab;
  while (size < 4 * piece && size < kLargestSharedSlab) size *= 2;
  return std::max(size, daliforge::RoundUp(piece, kSmallestSlab));
}

}  // namespace

Slab::Slab(size_t bytes, bool pinned) : size(bytes), pinned(pinned) {
  void *memory = pinned ? nullptr : operator new(bytes);
#if DALIFORGE_HIP
  if (pinned) daliforge::CheckGpu(hipHostMalloc(&memory, bytes, hipHostMallocDefault));
#else
  if (pinned) daliforge::CheckGpu(cudaHostAlloc(&memory, bytes, cudaHostAllocDefault));
#endif
  data = static_cast<uint8_t *>(memory);
}

Slab::~Slab() {
#if DALIFORGE_HIP
  pinned ? static_cast<void>(hipHostFree(data)) : operator delete(data);
#else
  pinned ? static_cast<void>(cudaFreeHost(data)) : operator delete(data);
#endif
}

void SlabPool::PrepareThread() const {
  if (device_ < 0) return;
  daliforge::CheckGpu(DALIFORGE_GPU(SetDevice)(device_));  // Or pinning would open GPU 0.
  daliforge::detail::IgnoreOthersCaptures();
}

std::unique_ptr<Slab> SlabPool::Take(size_t bytes) {
  std::unique_ptr<Slab> slab, stale;
  {
    const std::lock_guard lock(mutex_);
    takings_++;
    const size_t most = std::max(kLargestSharedSlab, 2 * bytes);  // A larger one is to go stale.
    const auto fits = [&](const auto &one) { return one->size >= bytes && one->size <= most; };
    if (auto found = std::find_if(spare_.rbegin(), spare_.rend(), fits); found != spare_.rend()) {
      slab = std::move(*found);
      spare_.erase(std::next(found).base());
    }
    if (!spare_.empty() && takings_ - spare_.front()->last_used > kTakingsUntilStale) {
      stale = std::move(spare_.front());
      spare_.erase(spare_.begin());
    }
  }
  if (!slab) slab = std::make_unique<Slab>(SlabSizeFor(bytes), device_ >= 0);
  bytes_taken_ += slab->size;
  return slab;
}

void SlabPool::GiveBack(std::unique_ptr<Slab> slab) {
  bytes_taken_ -= slab->size;
  const std::lock_guard lock(mutex_);
  slab->last_used = takings_;
  spare_.push_back(std::move(slab));
}

Slabs::~Slabs() {
  for (auto &slab : slabs_) pool_->GiveBack(std::move(slab));
}

uint8_t *Slabs::Take(size_t bytes) {
  bytes = daliforge::RoundUp<size_t>(bytes, 16);
  const std::lock_guard lock(mutex_);
  if (slabs_.empty() || used_ + bytes >= slabs_.back()->size) {
    slabs_.push_back(pool_->Take(bytes + 1));
    used_ = 0;
  }
  used_ += bytes;
  return slabs_.back()->data + used_ - bytes;
}

}  // namespace daliforge_ops::load
