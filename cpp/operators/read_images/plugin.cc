// The training loaders' readers: Python names a batch's files, and DALI's threads read them.
//
// DALI's own readers choose their samples themselves, read on one thread, and end the pipeline on a
// missing file. Reading in Python would take the GIL from the training loop for every file.
#include <daliforge/compat.h>
#include <daliforge/gpu_api.h>

#include <algorithm>
#include <atomic>
#include <string>
#include <string_view>
#include <vector>

#include "common/image.h"
#include "common/image_header.h"
#include "decode/job.h"
#include "extent.h"

namespace daliforge_ops {
namespace {

using namespace std::string_view_literals;

constexpr auto kBytes = dali::type2id<uint8_t>::value;
constexpr auto kContiguous = dali::BatchContiguity::Contiguous;

// Stands in for a doubtful file, so that the rest of its batch decodes: one gray pixel as a PPM.
constexpr auto kPlaceholder = "P6\n1 1\n255\n\x80\x80\x80"sv;

// As an offset, it says that the image itself stands in place of a path.
constexpr int64_t kInMemory = -1;

// A doubtful file is replaced by the placeholder. A damaged one is passed on.
enum Verdict : uint8_t { kSound, kDoubtful, kDamaged };

// Each thread gets one task, because handing a task over costs as much as finding a file.
template <typename Work>
void ForEach(dali::Workspace &ws, int count, const Work &work) {
  auto &pool = ws.GetThreadPool();
  std::atomic<int> next = 0;
  for (int thread = 0; thread < std::min<int>(count, pool.NumThreads()); thread++) {
    pool.AddWork([&](int) {
      for (int i = next++; i < count; i = next++) work(i);
    });
  }
  pool.RunAll();
}

// Both readers take paths and byte ranges, and their second output is a Verdict for each file.
class Reader : public dali::Operator<dali::CPUBackend> {
 public:
  explicit Reader(const dali::OpSpec &spec) : dali::Operator<dali::CPUBackend>(spec) {}

 protected:
  // The sizes are known only once the files are read, so RunImpl allocates.
  bool SetupImpl(std::vector<dali::OutputDesc> &, const dali::Workspace &ws) override {
    daliforge::detail::IgnoreOthersCapturesOnce(spec_.GetArgument<int>("device_id"));
    const auto &paths = ws.Input<dali::CPUBackend>(0);
    const auto &ranges = ws.Input<dali::CPUBackend>(1);
    DALI_ENFORCE(paths.type() == kBytes, "Paths must be uint8 text.");
    DALI_ENFORCE(ranges.type() == dali::type2id<int64_t>::value &&
                     ranges.shape() == dali::uniform_list_shape(paths.num_samples(), {3}),
                 "Each path needs an int64 offset, size and stamp.");
    return false;
  }

  // Also gives the first verdicts: a missing, empty or oversized file is doubtful.
  static std::vector<Extent> Locate(dali::Workspace &ws) {
    const auto &paths = ws.Input<dali::CPUBackend>(0);
    const auto &ranges = ws.Input<dali::CPUBackend>(1);
    const int count = paths.num_samples();
    ws.Output<dali::CPUBackend>(1).Resize(dali::uniform_list_shape(count, {1}), kBytes,
                                          kContiguous);
    std::vector<Extent> extents(count);
    ForEach(ws, count, [&](int i) {
      const int64_t *range = ranges.tensor<int64_t>(i);
      const std::string_view given(reinterpret_cast<const char *>(paths.tensor<uint8_t>(i)),
                                   dali::volume(paths.tensor_shape(i)));
      extents[i] = range[0] == kInMemory ? Extent(given)
                                         : Extent(std::string(given), range[0], range[1], range[2]);
      VerdictOf(ws, i) = extents[i].size() ? kSound : kDoubtful;
    });
    return extents;
  }

  static uint8_t &VerdictOf(dali::Workspace &ws, int sample) {
    return *ws.Output<dali::CPUBackend>(1).mutable_tensor<uint8_t>(sample);
  }

  // False if the file cannot be read or is left to Pillow, because DALI's decoders would fail its
  // whole batch, pad it, or allocate whatever its header asks for.
  static bool ReadPlain(const Extent &extent, uint8_t *target) {
    char *bytes = reinterpret_cast<char *>(target);
    if (!extent.ReadInto(bytes)) return false;
    const ImageHeader header = ReadImageHeader({bytes, size_t(extent.size())});
    return header.plain && !header.cut && header.pixels() <= jpeg::kDefaultMaxPixels &&
           std::max(header.height, header.width) <= kMaxSide &&
           !jpeg::ReasonToRefuse({target, extent.size()});
  }

  template <class T, class SizeOf>
  static auto &Allocate(dali::Workspace &ws, int output, int count, const SizeOf &size_of) {
    dali::TensorListShape<> shape(count, 1);
    for (int i = 0; i < count; i++) shape.tensor_shape_span(i)[0] = size_of(i);
    auto &list = ws.Output<dali::CPUBackend>(output);
    list.Resize(shape, dali::type2id<T>::value, kContiguous);
    return list;
  }
};

class ReadImages : public Reader {
 public:
  using Reader::Reader;

 protected:
  void RunImpl(dali::Workspace &ws) override {
    const std::vector<Extent> extents = Locate(ws);
    while (!ReadBatch(ws, extents)) continue;
    if (ws.NumInput() > 2) Inspect(ws);
  }

 private:
  // Straight into the output: buffers in between would cost thousands of page faults a batch.
  // False if it has flagged more files, whose placeholders then need another layout.
  static bool ReadBatch(dali::Workspace &ws, const std::vector<Extent> &extents) {
    const int count = static_cast<int>(extents.size());
    dali::TensorList<dali::CPUBackend> &encoded = Allocate<uint8_t>(ws, 0, count, [&](int i) {
      return VerdictOf(ws, i) == kDoubtful ? int64_t{kPlaceholder.size()} : extents[i].size();
    });
    std::atomic<bool> settled = true;
    ForEach(ws, count, [&](int i) {
      uint8_t *bytes = encoded.mutable_tensor<uint8_t>(i);
      if (VerdictOf(ws, i) == kDoubtful) {
        std::copy(kPlaceholder.begin(), kPlaceholder.end(), bytes);
      } else if (!ReadPlain(extents[i], bytes)) {
        VerdictOf(ws, i) = kDoubtful;
        settled = false;
      }
    });
    return settled;
  }

  // libjpeg warns of a damaged scan without knowing which file it has.
  static void Inspect(dali::Workspace &ws) {
    const auto &encoded = ws.Output<dali::CPUBackend>(0);
    const auto &wanted = ws.Input<dali::CPUBackend>(2);
    DALI_ENFORCE(wanted.type() == kBytes &&
                     wanted.shape() == dali::uniform_list_shape(encoded.num_samples(), {1}),
                 "Each path needs one uint8 that says whether to inspect its file.");
    ForEach(ws, encoded.num_samples(), [&](int i) {
      const jpeg::File file{encoded.tensor<uint8_t>(i), dali::volume(encoded.tensor_shape(i))};
      jpeg::Header header;
      if (*wanted.tensor<uint8_t>(i) && !jpeg::ReadHeader(file, header) &&
          !jpeg::IsScanIntact(file, header)) {
        VerdictOf(ws, i) = kDamaged;
      }
    });
  }
};

// ReadImages and Prepare in one operator.
class ReadScans : public Reader {
 public:
  using Reader::Reader;

 protected:
  void RunImpl(dali::Workspace &ws) override {
    const std::vector<Extent> extents = Locate(ws);
    const int count = static_cast<int>(extents.size());
    samples_.resize(count);
    ForEach(ws, count, [&](int i) {
      Sample &one = samples_[i];
      one.bytes.resize(extents[i].size());
      if (VerdictOf(ws, i) != kSound || !ReadPlain(extents[i], one.bytes.data())) {
        VerdictOf(ws, i) = kDoubtful;
        one.bytes.assign(kPlaceholder.begin(), kPlaceholder.end());
      }
      one.taken = !jpeg::ReadHeader(one.file(), one.header);
      if (!one.taken) one.header = jpeg::BlankHeader();
    });
    dali::TensorList<dali::CPUBackend> &others = Allocate<uint8_t>(
        ws, 0, count, [&](int i) { return samples_[i].taken ? 1 : samples_[i].bytes.size(); });
    dali::TensorList<dali::CPUBackend> &prepared = Allocate<uint8_t>(ws, 2, count, [&](int i) {
      return jpeg::PreparedRoom(samples_[i].header, samples_[i].whole());
    });
    dali::TensorList<dali::CPUBackend> &sizes = Allocate<int>(ws, 3, count, [](int) { return 2; });
    auto &taken = ws.Output<dali::CPUBackend>(4);
    taken.Resize(dali::TensorListShape<>(count, 0), dali::type2id<bool>::value, kContiguous);
    ForEach(ws, count, [&](int i) {
      const Sample &one = samples_[i];
      if (one.taken) {
        jpeg::Prepare(one.file(), one.header, one.whole(), prepared.mutable_tensor<uint8_t>(i));
      } else {
        jpeg::PrepareBlank(true, prepared.mutable_tensor<uint8_t>(i));
        std::copy(one.bytes.begin(), one.bytes.end(), others.mutable_tensor<uint8_t>(i));
      }
      sizes.mutable_tensor<int>(i)[0] = one.header.height;
      sizes.mutable_tensor<int>(i)[1] = one.header.width;
      *taken.mutable_tensor<bool>(i) = one.taken;
    });
  }

 private:
  struct Sample {
    std::vector<uint8_t> bytes;
    jpeg::Header header;
    bool taken;

    jpeg::File file() const { return {bytes.data(), int64_t(bytes.size())}; }
    jpeg::Crop whole() const { return {0, 0, header.height, header.width}; }
  };

  std::vector<Sample> samples_;  // kept between batches, so that their memory is used again
};

}  // namespace
}  // namespace daliforge_ops

namespace dali {

DALI_REGISTER_OPERATOR(daliforge_ops__ReadImages, ::daliforge_ops::ReadImages, CPU);
DALI_REGISTER_OPERATOR(daliforge_ops__ReadScans, ::daliforge_ops::ReadScans, CPU);

DALI_SCHEMA(daliforge_ops__ReadImages)
    .DocStr(R"(Reads encoded images for the daliforge_ops loaders. Not a public interface.

The inputs are NUL-padded paths and (offset, size, stamp) triples. With the offset -1, the encoded
image stands in place of its path. The outputs are the bytes and a flag for each file. The flag is 1
for a file that is unreadable, changed, cut short, too large or unusual, which a placeholder replaces.
An optional third input chooses JPEG files to inspect, and the flag is 2 if their scan is damaged.)")
    .NumInput(2, 3)
    .NumOutput(2);

DALI_SCHEMA(daliforge_ops__ReadScans)
    .DocStr(R"(Reads images for the loaders and daliforge's JPEG decoder. Not a public interface.

It has the inputs and outputs of ReadImages, followed by the outputs of Prepare. The first output
holds only the files that the decoder does not take.)")
    .NumInput(2)
    .NumOutput(5);

}  // namespace dali
