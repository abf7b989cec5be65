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

class Extent {
 public:
  Extent() = default;

  explicit Extent(std::string_view content) : content_(content), size_(content.size()) {}

  // `size` bytes from `offset`, or all from there if `size` is negative. Empty if there are fewer.
  Extent(std::string path, int64_t offset, int64_t size) : path_(std::move(path)), offset_(offset) {
    struct stat status;
    if (stat(path_.c_str(), &status) != 0 || offset < 0) return;
    const int64_t left = status.st_size - offset;
    if (left >= 0 && size <= left) size_ = size < 0 ? left : size;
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
    close(fd);
    return done == size_;
  }

 private:
  std::string path_;
  std::string_view content_;
  int64_t offset_ = 0, size_ = 0;
};

}  // namespace daliforge_ops
