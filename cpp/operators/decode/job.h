// Plans the decoding of files, and runs it on either device.
#pragma once

#include <vector>

#include "decode/picture.h"

namespace daliforge_ops::jpeg {

// The offsets of a picture's pixels must fit an int.
constexpr int64_t kMaxPixels = int64_t{1} << 28;

// One prepared file, and where its results go.
struct Task {
  daliforge::Span<const uint8_t> prepared;  // on the host; unused room may follow
  Crop crop;                                // the prepared one, or a part of it
  uint8_t *pixels, *damaged;

  const Prepared &summary() const { return *reinterpret_cast<const Prepared *>(prepared.data); }
};

// One file whose header has been read, and where its results go.
struct FileTask {
  File file;
  const Header *header;
  Crop crop;  // within the image, and not empty
  uint8_t *pixels, *damaged;
};

Plane PlaneOf(const Header &header, int component, Crop crop);

// All of a Picture but its working memory. The device has the prepared bytes at `there`.
Picture Plan(const Task &task, const uint8_t *there);

// The most scratch memory that a GpuJob takes for a file.
size_t WorkingBytes(const Header &header, Crop crop);

// Gives a picture its working memory from take(bytes), all but `starts`, which must be zeroed.
template <class Take>
void Bind(Picture &picture, const Take &take) {
  const auto give = [&](auto *&pointer, size_t count) {
    pointer = static_cast<std::decay_t<decltype(pointer)>>(take(count * sizeof *pointer));
  };
  give(picture.lookups, picture.header.code_pairs);
  give(picture.chunks, picture.chunk_count);
  give(picture.block_sums, picture.chunk_count);
  give(picture.dc_sums, picture.chunk_count);
  for (Plane &plane : picture.planes) give(plane.samples, size_t{64} * plane.blocks());
}

void DecodeOnCpu(const Task &task);
void DecodeOnCpu(const FileTask &task);

// Whether each restart segment holds its blocks. If not, libjpeg would warn.
bool IsScanIntact(File file, const Header &header);

// It costs one upload, one memset and at most eight launches, however many files it has.
class GpuJob {
 public:
  explicit GpuJob(size_t files) { pictures_.reserve(files); }

  // The caller copies the prepared bytes to `uploaded`, which is aligned to 16 bytes.
  void Add(const Task &task, const uint8_t *uploaded) { pictures_.push_back(Plan(task, uploaded)); }
  void Run(daliforge::Gpu &gpu);

 private:
  std::vector<Picture> pictures_;
};

// These upload the files and run a GpuJob, for each of the batch's Parts. Prepared bytes that lie
// side by side take one copy.
void DecodeOnGpu(const std::vector<Task> &tasks, daliforge::Gpu &gpu);
void DecodeOnGpu(const std::vector<FileTask> &tasks, daliforge::Gpu &gpu);

// Which part of which picture a thread block works on.
struct alignas(8) Group {
  int picture, index;
};

struct Launch {
  daliforge::Span<const Picture> pictures;
  daliforge::Span<const Group> chunk_groups, block_groups, pass_groups, quad_groups;
  int most_code_pairs;
};

void LaunchStages(const Launch &launch, daliforge::GpuStream stream);

}  // namespace daliforge_ops::jpeg
