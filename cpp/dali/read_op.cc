// The training loaders' reader: Python names a batch's files, and DALI's threads read them.
//
// DALI's own readers choose their samples themselves, read on one thread, and end the pipeline on a
// missing file. Reading in Python would take the GIL from the training loop for every file.
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <string>
#include <string_view>
#include <vector>

#include "dali/pipeline/operator/operator.h"
#include "image_check.h"

namespace daliforge_ops {
namespace {

using namespace std::string_view_literals;

constexpr auto kBytes = dali::type2id<uint8_t>::value;

// Stands in for a doubtful file, so that the rest of its batch decodes: one gray pixel as a PPM.
constexpr auto kPlaceholder = "P6\n1 1\n255\n\x80\x80\x80"sv;

class File {
 public:
  explicit File(const std::string &path) : fd_(open(path.c_str(), O_RDONLY | O_CLOEXEC)) {}
  File(const File &) = delete;
  File &operator=(const File &) = delete;
  ~File() {
    if (fd_ >= 0) close(fd_);
  }

  // `size` bytes from `offset`, or all from there if `size` is negative. Empty on any failure.
  std::string Read(int64_t offset, int64_t size) const {
    struct stat status;
    if (fd_ < 0 || fstat(fd_, &status) != 0 || offset < 0) return {};
    const int64_t left = status.st_size - offset;
    if (left < 0 || size > left) return {};
    std::string bytes(size < 0 ? left : size, '\0');
    for (size_t done = 0; done < bytes.size();) {
      const ssize_t count = pread(fd_, bytes.data() + done, bytes.size() - done, offset + done);
      if (count < 0 && errno == EINTR) continue;
      if (count <= 0) return {};
      done += count;
    }
    return bytes;
  }

 private:
  int fd_;
};

class ReadImages : public dali::Operator<dali::CPUBackend> {
 public:
  explicit ReadImages(const dali::OpSpec &spec) : dali::Operator<dali::CPUBackend>(spec) {}

 protected:
  // The sizes are known only once the files are open, so RunImpl allocates.
  bool SetupImpl(std::vector<dali::OutputDesc> &, const dali::Workspace &ws) override {
    const auto &paths = ws.Input<dali::CPUBackend>(0);
    const auto &ranges = ws.Input<dali::CPUBackend>(1);
    DALI_ENFORCE(paths.type() == kBytes, "Paths must be uint8 text.");
    DALI_ENFORCE(ranges.type() == dali::type2id<int64_t>::value &&
                     ranges.shape() == dali::uniform_list_shape(paths.num_samples(), {2}),
                 "Each path needs an int64 offset and size.");
    return false;
  }

  void RunImpl(dali::Workspace &ws) override {
    const auto &paths = ws.Input<dali::CPUBackend>(0);
    const auto &ranges = ws.Input<dali::CPUBackend>(1);
    auto &encoded = ws.Output<dali::CPUBackend>(0);
    auto &doubtful = ws.Output<dali::CPUBackend>(1);
    const int count = paths.num_samples();

    doubtful.Resize(dali::uniform_list_shape(count, {1}), kBytes,
                    dali::BatchContiguity::Contiguous);
    std::vector<std::string> files(count);
    ForEach(ws, count, [&](int i) {
      const std::string path(reinterpret_cast<const char *>(paths.tensor<uint8_t>(i)),
                             dali::volume(paths.tensor_shape(i)));
      const int64_t *range = ranges.tensor<int64_t>(i);
      files[i] = File(path).Read(range[0], range[1]);
      const bool plain = image_check::IsPlain(files[i]);
      if (!plain) files[i] = kPlaceholder;
      *doubtful.mutable_tensor<uint8_t>(i) = !plain;
    });

    dali::TensorListShape<> shape(count, 1);
    for (int i = 0; i < count; i++) shape.tensor_shape_span(i)[0] = files[i].size();
    encoded.Resize(shape, kBytes, dali::BatchContiguity::Contiguous);
    ForEach(ws, count, [&](int i) {
      std::copy_n(files[i].data(), files[i].size(),
                  reinterpret_cast<char *>(encoded.mutable_tensor<uint8_t>(i)));
    });
  }

 private:
  template <typename Work>
  static void ForEach(dali::Workspace &ws, int count, const Work &work) {
    auto &pool = ws.GetThreadPool();
    for (int i = 0; i < count; i++) pool.AddWork([&work, i](int) { work(i); });
    pool.RunAll();
  }
};

}  // namespace
}  // namespace daliforge_ops

namespace dali {

DALI_REGISTER_OPERATOR(daliforge_ops__ReadImages, ::daliforge_ops::ReadImages, CPU);

DALI_SCHEMA(daliforge_ops__ReadImages)
    .DocStr(R"(Reads encoded images for the daliforge_ops loaders. Not a public interface.

The inputs are NUL-padded paths and (offset, size) pairs. The outputs are the bytes, and a flag for
each file that is unreadable, cut short or of an unusual kind; its bytes are then a placeholder.)")
    .NumInput(2)
    .NumOutput(2);

}  // namespace dali
