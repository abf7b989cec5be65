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
           std::max(header.height, header.width) <= kMaxSide;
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

// ReadImages and Unstuff in one pass. Each file is read into the memory that Decode uploads, which
// DALI pins, and is unstuffed there while it is still in the processor's cache.
class ReadScans : public Reader {
 public:
  using Reader::Reader;

 protected:
  void RunImpl(dali::Workspace &ws) override {
    const std::vector<Extent> extents = Locate(ws);
    const int count = static_cast<int>(extents.size());
    dali::TensorList<dali::CPUBackend> &scans = Allocate<uint8_t>(
        ws, 3, count, [&](int i) { return jpeg::UnstuffedRoom(extents[i].size()); });
    parts_.resize(count);
    ForEach(ws, count, [&](int i) {
      uint8_t *bytes = scans.mutable_tensor<uint8_t>(i);
      if (VerdictOf(ws, i) == kSound && ReadPlain(extents[i], bytes)) {
        parts_[i].Take(bytes, extents[i].size());
      } else {
        VerdictOf(ws, i) = kDoubtful;
        parts_[i].Leave(kPlaceholder.begin(), kPlaceholder.end());
      }
    });
    Emit(ws, 0, &Parts::file);
    Emit(ws, 2, &Parts::header);
    Emit(ws, 4, &Parts::framing);
    Emit(ws, 5, &Parts::size);
    auto &taken = ws.Output<dali::CPUBackend>(6);
    taken.Resize(dali::TensorListShape<>(count, 0), dali::type2id<bool>::value, kContiguous);
    for (int i = 0; i < count; i++) *taken.mutable_tensor<bool>(i) = !parts_[i].header.empty();
  }

 private:
  // A sample's small outputs, in the form that Unstuff gives them.
  struct Parts {
    std::vector<uint8_t> file, header;
    std::vector<uint32_t> framing;
    std::vector<int> size;

    void Take(uint8_t *bytes, int64_t count) {
      jpeg::Header parsed;
      if (jpeg::ReadHeader({bytes, count}, parsed)) return Leave(bytes, bytes + count);
      file = {0};
      header.assign(bytes, bytes + parsed.scan_offset);
      size = {parsed.height, parsed.width};
      const jpeg::Framing found = jpeg::Unstuff({bytes, count}, parsed, bytes);
      framing = {found.complete, uint32_t(found.bounds.size())};
      framing.insert(framing.end(), found.bounds.begin(), found.bounds.end());
    }

    // To another decoder.
    template <class Iterator>
    void Leave(Iterator begin, Iterator end) {
      file.assign(begin, end);
      header.clear();
      size = {1, 1};
      framing = {true, 1, 0};
    }
  };

  template <class T>
  void Emit(dali::Workspace &ws, int output, std::vector<T> Parts::*member) const {
    const int count = static_cast<int>(parts_.size());
    dali::TensorList<dali::CPUBackend> &list =
        Allocate<T>(ws, output, count, [&](int i) { return (parts_[i].*member).size(); });
    for (int i = 0; i < count; i++) {
      const std::vector<T> &values = parts_[i].*member;
      std::copy(values.begin(), values.end(), list.mutable_tensor<T>(i));
    }
  }

  std::vector<Parts> parts_;  // kept between batches, so that their memory is used again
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

It has the inputs and outputs of ReadImages, followed by the outputs of Unstuff. The first output
holds only the files that the decoder does not take.)")
    .NumInput(2)
    .NumOutput(7);

}  // namespace dali
