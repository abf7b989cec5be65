// Where one encoded image is stored: in a file, in a part of a file, or in memory.
#pragma once

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

namespace daliforge_ops {

// Twice the size of an uncompressed RGB image at the pixel limit.
constexpr int64_t kMaxEncodedBytes = int64_t{1} << 30;

class Extent {
 public:
  Extent() = default;

  explicit Extent(std::string_view content) : content_(content), size_(content.size()) {}

  // `size` bytes from `offset`, or all from there if `size` is negative. Empty if there are fewer,
  // or too many. Unless `stamp` is 0, the file is read only if that is still its time of change.
  Extent(std::string path, int64_t offset, int64_t size, int64_t stamp)
      : path_(std::move(path)), offset_(offset), stamp_(stamp) {
    struct stat status;
    if (stat(path_.c_str(), &status) != 0 || offset < 0) return;
    const int64_t left = status.st_size - offset;
    if (left >= 0 && size <= left) size_ = size < 0 ? left : size;
    if (size_ > kMaxEncodedBytes) size_ = 0;
  }

  int64_t size() const { return size_; }

  bool ReadInto(char *bytes) const {
    if (!content_.empty()) return content_.copy(bytes, size_) > 0;
    const int fd = open(path_.c_str(), O_RDONLY | O_CLOEXEC);
    if (fd < 0) return false;
    int64_t done = 0;
    while (done < size_) {
      const ssize_t count = pread(fd, bytes + done, size_ - done, offset_ + done);
      if (count < 0 && errno == EINTR) continue;
      if (count <= 0) break;
      done += count;
    }
    const bool whole = done == size_ && (!stamp_ || StampOf(fd) == stamp_);
    close(fd);
    return whole;
  }

 private:
  static int64_t StampOf(int fd) {
    struct stat status;
    return fstat(fd, &status) ? 0 : status.st_ctim.tv_sec * 1'000'000'000 + status.st_ctim.tv_nsec;
  }

  std::string path_;
  std::string_view content_;
  int64_t offset_ = 0, size_ = 0, stamp_ = 0;
};

}  // namespace daliforge_ops
