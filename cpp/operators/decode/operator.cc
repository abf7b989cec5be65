// The operators behind `decode`. A pipeline runs Prepare on DALI's threads, and then Decode.
#include <daliforge/operator.h>

#include "common/clips.h"
#include "common/image_header.h"
#include "decode/job.h"

namespace daliforge_ops {

using daliforge::HostInput, daliforge::PerSample, daliforge::Require;
using jpeg::kDefaultMaxPixels;

static jpeg::File FileOf(const HostInput<uint8_t, 1> &bytes) {
  Require(bytes.dense, "a file's bytes must be consecutive: pass a copy");
  return {bytes.data(), bytes.size};
}

static ImageHeader ImageHeaderOf(jpeg::File file) {
  return ReadImageHeader({reinterpret_cast<const char *>(file.data), size_t(file.size)});
}

// Returns null, or why the decoder does not take the file. One that is too large is refused.
static const char *ReadHeader(jpeg::File file, const Argument<int64_t> &max_pixels,
                              jpeg::Header &header) {
  const int64_t most = max_pixels.Within(1, jpeg::kMaxPixels);
  const char *reason = jpeg::ReadHeader(file, header);
  const ImageHeader claimed =
      reason ? ImageHeaderOf(file) : ImageHeader{header.height, header.width};
  Require(claimed.pixels() <= most,
          "the file's header claims %ldx%ld pixels, and max_pixels is %ld", claimed.height,
          claimed.width, most);
  const char *refusal = reason ? jpeg::ReasonToRefuse(file) : nullptr;
  Require(!refusal, "the file could take minutes to decode, because %s: save it again with fewer",
          refusal ? refusal : "");
  if (reason) header = jpeg::BlankHeader();
  return reason;
}

static jpeg::Crop Whole(const jpeg::Header &header) { return {0, 0, header.height, header.width}; }

struct Prepare {
  HostInput<uint8_t, 1> files{"files", "Encoded images of any kind."};
  Argument<int64_t> max_pixels{"max_pixels", kDefaultMaxPixels, "A larger image is refused."};
  // If Decode took the files themselves, DALI would wait for the GPU once for each that it splits.
  Output<uint8_t, 1> prepared{"prepared", "All that Decode needs of the file."};
  Output<int, 1> sizes{"sizes", "The height and the width."};
  Output<bool, 0> taken{"taken", "False for a file that is left to another decoder."};

  jpeg::Header header;
  bool is_taken, is_cut;  // A cut file of another kind becomes one gray pixel, and is flagged.

  void Setup() {
    is_taken = !ReadHeader(FileOf(files), max_pixels, header);
    is_cut = !is_taken && ImageHeaderOf(FileOf(files)).cut;
    prepared.Resize(jpeg::PreparedRoom(header, Whole(header)));
    sizes.Resize(2);
    taken.Resize();
  }

  static void RunCpu(Samples<Prepare> all, Cpu &cpu) {
    cpu.ForEach(all.size, [&](int64_t i) {
      const Prepare &one = all[i];
      if (one.is_taken) {
        jpeg::Prepare(FileOf(one.files), one.header, Whole(one.header), one.prepared.data());
      } else {
        jpeg::PrepareBlank(!one.is_cut, one.prepared.data());
      }
      one.sizes(0) = one.header.height;
      one.sizes(1) = one.header.width;
      one.taken() = one.is_taken || one.is_cut;
    });
  }
};

DALIFORGE_PRIVATE_OPERATOR(Prepare, "The host's share of decoding JPEG files.");

struct Decode {
  HostInput<uint8_t, 1> files{"files", "JPEG files, or what Prepare made of them."};
  Argument<bool> prepared{"prepared", false, "Whether the files are Prepare's."};
  PerSample<int, 4> crop{"crop", kOptional, "The top, left, height and width of the result."};
  Argument<int64_t> max_pixels{"max_pixels", kDefaultMaxPixels, "A larger image is refused."};
  Argument<bool> flag_damaged{"flag_damaged", false, "Only flag a damaged file, and do not raise."};
  Output<uint8_t, 3> images{"images", "RGB images (HWC)."};
  Output<uint8_t, 0> damaged{"damaged", kStacked,
                             "1 for a file that is cut short or corrupt, else 0."};

  jpeg::Header header;
  jpeg::Crop part;

  void Setup() {
    const jpeg::Crop most = prepared ? ReadPrepared() : ReadFile();
    part = crop.given ? jpeg::Crop{crop[0], crop[1], crop[2], crop[3]} : most;
    Require(part.top >= most.top && part.left >= most.left && Min(part.height, part.width) >= 1 &&
                part.height <= most.top + most.height - part.top &&
                part.width <= most.left + most.width - part.left,
            "crop must be the (top, left, height, width) of a part of the %dx%d image, not "
            "(%d, %d, %d, %d)",
            most.height, most.width, part.top, part.left, part.height, part.width);
    images.Resize(part.height, part.width, kChannels);
    images.layout = "HWC";
    damaged.Resize();
  }

  // These two return the part of the image that can be decoded.
  jpeg::Crop ReadFile() {
    const char *reason = ReadHeader(FileOf(files), max_pixels, header);
    Require(!reason, "cannot decode the file, because %s: try Pillow, or fn.decode in a pipeline",
            reason ? reason : "");
    return Whole(header);
  }

  jpeg::Crop ReadPrepared() const {
    const jpeg::File bytes = FileOf(files);
    const auto *summary = reinterpret_cast<const jpeg::Prepared *>(bytes.data);
    Require((reinterpret_cast<uintptr_t>(bytes.data) | bytes.size) % 16 == 0 &&
                bytes.size >= int64_t{sizeof *summary} &&
                summary->signature == jpeg::Prepared::kSignature &&
                summary->size <= size_t(bytes.size),
            "prepared files must be Prepare's");
    return summary->crop;
  }

  jpeg::Task Task() const { return {FileOf(files), part, images.data(), damaged.data()}; }
  jpeg::FileTask FileTask() const {
    return {FileOf(files), &header, part, images.data(), damaged.data()};
  }

  static void RunCpu(Samples<Decode> all, Cpu &cpu) {
    cpu.ForEach(all.size, [&](int64_t i) {
      all[i].prepared ? jpeg::DecodeOnCpu(all[i].Task()) : jpeg::DecodeOnCpu(all[i].FileTask());
    });
    for (int64_t i = 0; i < all.size; i++)
      RequireSound(all[i].flag_damaged || !all[i].damaged(), i);
  }

  static void RunGpu(Samples<Decode> all, Gpu &gpu) {
    if (!all.size) return;
    all[0].prepared ? Queue(all, &Decode::Task, gpu) : Queue(all, &Decode::FileTask, gpu);
    if (!all[0].flag_damaged) AwaitFlags(all, gpu);
  }

  static void RequireSound(bool sound, int64_t sample) {
    Require(sound,
            "cannot decode the file, because it is cut short or corrupt (sample %ld). With "
            "flag_damaged=True, such files are decoded as far as possible and flagged.",
            sample);
  }

  // Flags that lie side by side, as DALI's and the array function's do, take one copy.
  static void AwaitFlags(Samples<Decode> all, Gpu &gpu) {
    std::vector<uint8_t> flags(all.size);
    for (int64_t first = 0, end = 1; first < all.size; first = end++) {
      const uint8_t *from = all[first].damaged.data();
      while (end < all.size && all[end].damaged.data() == from + (end - first)) end++;
      gpu.Download(&flags[first], from, end - first);
    }
    for (int64_t i = 0; i < all.size; i++) RequireSound(!flags[i], i);
  }

  template <class Task>
  static void Queue(Samples<Decode> all, Task (Decode::*task_of)() const, Gpu &gpu) {
    std::vector<Task> tasks;
    for (const Decode &one : all) tasks.push_back((one.*task_of)());
    jpeg::DecodeOnGpu(tasks, gpu);
  }
};

DALIFORGE_OPERATOR(Decode, "Decode JPEG files to the pixels that Pillow gives.");

}  // namespace daliforge_ops
