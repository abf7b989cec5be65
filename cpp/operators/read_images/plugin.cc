// The training loaders' reader: Python names a batch's files, and DALI's threads read them.
//
// DALI's own readers choose their samples themselves, read on one thread, and end the pipeline on a
// missing file. Reading in Python would take the GIL from the training loop for every file.
#include <daliforge/compat.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "image_check.h"

namespace daliforge_ops {
namespace {

using namespace std::string_view_literals;

constexpr auto kBytes = dali::type2id<uint8_t>::value;

// Stands in for a doubtful file, so that the rest of its batch decodes: one gray pixel as a PPM.
constexpr auto kPlaceholder = "P6\n1 1\n255\n\x80\x80\x80"sv;

// As an offset, it says that the image itself stands in place of a path.
constexpr int64_t kInMemory = -1;

// The part of a file that holds one image.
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

class ReadImages : public dali::Operator<dali::CPUBackend> {
 public:
  explicit ReadImages(const dali::OpSpec &spec) : dali::Operator<dali::CPUBackend>(spec) {}

 protected:
  // The sizes are known only once the files are read, so RunImpl allocates.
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
    auto &doubtful = ws.Output<dali::CPUBackend>(1);
    const int count = paths.num_samples();

    doubtful.Resize(dali::uniform_list_shape(count, {1}), kBytes,
                    dali::BatchContiguity::Contiguous);
    std::vector<Extent> extents(count);
    ForEach(ws, count, [&](int i) {
      const int64_t *range = ranges.tensor<int64_t>(i);
      const std::string_view given(reinterpret_cast<const char *>(paths.tensor<uint8_t>(i)),
                                   dali::volume(paths.tensor_shape(i)));
      extents[i] =
          range[0] == kInMemory ? Extent(given) : Extent(std::string(given), range[0], range[1]);
      *doubtful.mutable_tensor<uint8_t>(i) = extents[i].size() == 0;
    });
    while (!ReadBatch(ws, extents)) continue;
  }

 private:
  // Straight into the output: buffers in between would cost thousands of page faults a batch.
  // False if it has flagged more files, whose placeholders then need another layout.
  static bool ReadBatch(dali::Workspace &ws, const std::vector<Extent> &extents) {
    auto &encoded = ws.Output<dali::CPUBackend>(0);
    auto &doubtful = ws.Output<dali::CPUBackend>(1);
    const int count = static_cast<int>(extents.size());

    dali::TensorListShape<> shape(count, 1);
    for (int i = 0; i < count; i++) {
      const bool replaced = *doubtful.tensor<uint8_t>(i);
      shape.tensor_shape_span(i)[0] = replaced ? kPlaceholder.size() : extents[i].size();
    }
    encoded.Resize(shape, kBytes, dali::BatchContiguity::Contiguous);

    std::atomic<bool> settled = true;
    ForEach(ws, count, [&](int i) {
      char *bytes = reinterpret_cast<char *>(encoded.mutable_tensor<uint8_t>(i));
      uint8_t &flag = *doubtful.mutable_tensor<uint8_t>(i);
      const size_t size = extents[i].size();
      if (flag) {
        kPlaceholder.copy(bytes, kPlaceholder.size());
      } else if (!extents[i].ReadInto(bytes) || !image_check::IsPlain({bytes, size})) {
        flag = true;
        settled = false;
      }
    });
    return settled;
  }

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

The inputs are NUL-padded paths and (offset, size) pairs. With the offset -1, the encoded image
stands in place of its path. The outputs are the bytes, and a flag for each file that is unreadable,
cut short or of an unusual kind; its bytes are then a placeholder.)")
    .NumInput(2)
    .NumOutput(2);

}  // namespace dali
