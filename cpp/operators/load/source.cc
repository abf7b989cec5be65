#include "load/source.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

namespace daliforge_ops::load {
namespace {

struct OpenFile {
  int fd;
  ~OpenFile() {
    if (fd >= 0) close(fd);
  }
};

}  // namespace

std::string_view Source::Read(Buffer &buffer) const {
  if (path.empty()) return content;
  const OpenFile file{open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)};  // A pipe would wait.
  struct stat status;
  if (file.fd < 0 || offset < 0) return {};
  int64_t wanted = size;
  if (wanted < 0) wanted = fstat(file.fd, &status) ? 0 : status.st_size - offset;
  if (wanted <= 0 || wanted > kMaxEncodedBytes) return {};
  char *bytes = reinterpret_cast<char *>(buffer.Reserve(wanted));
  for (int64_t done = 0; done < wanted;) {
    const ssize_t count = pread(file.fd, bytes + done, wanted - done, offset + done);
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) return {};
    done += count;
  }
  if (stamp && (fstat(file.fd, &status) ||
                status.st_ctim.tv_sec * 1'000'000'000 + status.st_ctim.tv_nsec != stamp)) {
    return {};
  }
  return {bytes, size_t(wanted)};
}

}  // namespace daliforge_ops::load
