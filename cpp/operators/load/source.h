// Where one encoded image is stored: in a file, in a part of a file, or in memory.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

namespace daliforge_ops::load {

// Twice the size of an uncompressed RGB image at the pixel limit.
constexpr int64_t kMaxEncodedBytes = int64_t{1} << 30;

// Memory that is used again, so that a file costs no page faults.
class Buffer {
 public:
  // What it held is lost.
  uint8_t *Reserve(size_t bytes) {
    if (bytes > capacity_) {
      data_.reset();
      data_.reset(new uint8_t[bytes + bytes / 4]);
      capacity_ = bytes + bytes / 4;
    }
    return data_.get();
  }

  void ShrinkTo(size_t most) {
    if (capacity_ > most) data_.reset(), capacity_ = 0;
  }

 private:
  std::unique_ptr<uint8_t[]> data_;
  size_t capacity_ = 0;
};

struct Source {
  std::string path;
  std::string_view content;  // in place of a path
  // `size` bytes from `offset`, or all from there if `size` is negative. Unless `stamp` is 0, the
  // file is read only if that is still its time of change.
  int64_t offset, size, stamp;

  // Empty if the bytes are missing, changed or too many. It opens the file once, and asks nothing
  // else by name, because each such request is a round trip on network storage.
  std::string_view Read(Buffer &buffer) const;
};

}  // namespace daliforge_ops::load
