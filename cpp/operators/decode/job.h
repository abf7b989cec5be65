// Plans the decoding of files, and runs it on either device.
#pragma once

#include <vector>

#include "decode/picture.h"

namespace daliforge_ops::jpeg {

// The offsets of a picture's pixels must fit an int.
constexpr int64_t kMaxPixels = int64_t{1} << 28;

// One file whose header has been read, and where its results go.
struct Task {
  const Header *header;
  Crop crop;  // within the image, and not empty
  uint8_t *pixels, *damaged;
};

// All of a Picture but its working memory.
Picture Plan(const Scan &scan, const Task &task);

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
  for (Plane &plane : picture.planes) {
    give(plane.memory, size_t{64} * plane.across * plane.down + 2 * kPlaneMargin);
  }
}

void DecodeOnCpu(const Scan &scan, const Task &task);
void DecodeOnCpu(File file, const Task &task);

// Whether each restart segment holds exactly its blocks. If not, libjpeg would warn.
bool IsScanIntact(File file, const Header &header);

// A batch costs two uploads, one memset and seven launches, whatever its size.
class GpuJob {
 public:
  explicit GpuJob(size_t files) { pictures_.reserve(files); }

  // The scan's bytes are on the device, and its bounds on the host.
  void Add(const Scan &scan, const Task &task);
  void Run(daliforge::Gpu &gpu);

 private:
  std::vector<Picture> pictures_;
  std::vector<uint32_t> bounds_;
};

// Unstuffs the files into staging memory, uploads them and runs a GpuJob.
void DecodeOnGpu(const std::vector<File> &files, const std::vector<Task> &tasks,
                 daliforge::Gpu &gpu);

// Which part of which picture a thread block works on.
struct alignas(8) Group {
  int picture, index;
};

struct Launch {
  daliforge::Span<const Picture> pictures;
  daliforge::Span<const Group> chunk_groups, block_groups, quad_groups;
  int most_code_pairs;
};

void LaunchStages(const Launch &launch, daliforge::GpuStream stream);

}  // namespace daliforge_ops::jpeg
