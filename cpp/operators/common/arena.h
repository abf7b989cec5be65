#pragma once

#include <cstddef>

namespace daliforge_ops {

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
