// The operators behind `decode`. A pipeline runs Unstuff on DALI's threads, and then Decode.
#include <daliforge/operator.h>

#include <algorithm>
#include <functional>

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
  if (reason) header = jpeg::BlankHeader();
  return reason;
}

struct Unstuff {
  HostInput<uint8_t, 1> files{"files", "Encoded images of any kind."};
  Argument<int64_t> max_pixels{"max_pixels", kDefaultMaxPixels, "A larger image is refused."};
  // If Decode took the files themselves, DALI would wait for the GPU once for each that it splits.
  Output<uint8_t, 1> headers{"headers", "The file up to its scan."};
  Output<uint8_t, 1> scans{"scans", "The scan, without stuffed bytes and restart markers."};
  Output<uint32_t, 1> framings{"framings", "Whether it is complete, and its segments' bounds."};
  Output<int, 1> sizes{"sizes", "The height and the width."};
  Output<bool, 0> taken{"taken", "False for a file that is left to another decoder."};

  jpeg::Header header;
  bool is_taken, is_cut;  // A cut file of another kind becomes one gray pixel, and is flagged.

  void Setup() {
    is_taken = !ReadHeader(FileOf(files), max_pixels, header);
    is_cut = !is_taken && ImageHeaderOf(FileOf(files)).cut;
    const int64_t bytes = is_taken ? files.size - header.scan_offset : 0;
    headers.Resize(header.scan_offset);
    scans.Resize(jpeg::UnstuffedRoom(bytes));
    framings.Resize(3 + Min<int64_t>(header.segments, bytes));
    sizes.Resize(2);
    taken.Resize();
  }

  static void RunCpu(Samples<Unstuff> all, Cpu &cpu) {
    cpu.ForEach(all.size, [&](int64_t i) {
      const Unstuff &one = all[i];
      const jpeg::Framing framing =
          one.is_taken ? jpeg::Unstuff(FileOf(one.files), one.header, one.scans.data())
                       : jpeg::Framing{{0}, !one.is_cut};
      std::copy_n(one.files.data(), one.headers.size, one.headers.data());
      one.framings(0) = framing.complete;
      one.framings(1) = framing.bounds.size();
      std::copy(framing.bounds.begin(), framing.bounds.end(), &one.framings(2));
      one.sizes(0) = one.header.height;
      one.sizes(1) = one.header.width;
      one.taken() = one.is_taken || one.is_cut;
    });
  }
};

DALIFORGE_PRIVATE_OPERATOR(Unstuff, "The host's share of decoding JPEG files.");

struct Decode {
  HostInput<uint8_t, 1> files{"files", "Baseline JPEG files, or Unstuff's headers."};
  HostInput<uint8_t, 1> scans{"scans", kOptional, "Unstuff's, for the same files."};
  HostInput<uint32_t, 1> framings{"framings", kOptional, "Unstuff's, for the same files."};
  PerSample<int, 4> crop{"crop", kOptional, "The top, left, height and width of the result."};
  Argument<int64_t> max_pixels{"max_pixels", kDefaultMaxPixels, "A larger image is refused."};
  Argument<bool> flag_damaged{"flag_damaged", false, "Only flag a damaged file, and do not raise."};
  Output<uint8_t, 3> images{"images", "RGB images (HWC)."};
  Output<uint8_t, 0> damaged{"damaged", kStacked,
                             "1 for a file that is cut short or corrupt, else 0."};

  jpeg::Header header;
  jpeg::Crop part;

  void Setup() {
    const char *reason = ReadHeader(FileOf(files), max_pixels, header);
    Require(!reason || scans.given,
            "cannot decode the file, because %s: try Pillow, or fn.decode in a pipeline",
            reason ? reason : "");
    Require(!scans.given || IsScanSound(), "scans and framings must be Unstuff's for these files");
    part = crop.given ? jpeg::Crop{crop[0], crop[1], crop[2], crop[3]}
                      : jpeg::Crop{0, 0, header.height, header.width};
    Require(Min(part.top, part.left) >= 0 && Min(part.height, part.width) >= 1 &&
                part.height <= header.height - part.top && part.width <= header.width - part.left,
            "crop must be the (top, left, height, width) of a part of the %dx%d image, not "
            "(%d, %d, %d, %d)",
            header.height, header.width, part.top, part.left, part.height, part.width);
    images.Resize(part.height, part.width, kChannels);
    images.layout = "HWC";
    damaged.Resize();
  }

  jpeg::Task Task() const { return {&header, part, images.data(), damaged.data()}; }

  jpeg::Scan ScanAt(const uint8_t *bytes) const {
    return {bytes, {framings.data() + 2, framings(1)}, framings(0) != 0};
  }

  // The kernels trust these numbers.
  bool IsScanSound() const {
    if (!framings.given || !scans.dense || !framings.dense || framings.size < 3) return false;
    const daliforge::Span<const uint32_t> bounds = ScanAt(nullptr).bounds;
    return bounds.size >= 1 &&
           bounds.size <= Min<int64_t>(framings.size - 2, header.segments + 1) && bounds[0] == 0 &&
           std::adjacent_find(bounds.begin(), bounds.end(), std::greater_equal()) == bounds.end() &&
           bounds.end()[-1] / 8 + jpeg::kScanPadding <= Min(scans.size, 2 * jpeg::kMaxFileBytes) &&
           scans.size % 16 == 0 && reinterpret_cast<uintptr_t>(scans.address) % 4 == 0;
  }

  static void RunCpu(Samples<Decode> all, Cpu &cpu) {
    cpu.ForEach(all.size, [&](int64_t i) {
      const Decode &one = all[i];
      if (one.scans.given) return jpeg::DecodeOnCpu(one.ScanAt(one.scans.data()), one.Task());
      jpeg::DecodeOnCpu(FileOf(one.files), one.Task());
    });
    for (int64_t i = 0; i < all.size; i++)
      RequireSound(all[i].flag_damaged || !all[i].damaged(), i);
  }

  static void RunGpu(Samples<Decode> all, Gpu &gpu) {
    if (!all.size) return;
    all[0].scans.given ? RunUnstuffed(all, gpu) : RunFiles(all, gpu);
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

  static void RunFiles(Samples<Decode> all, Gpu &gpu) {
    std::vector<jpeg::File> files;
    std::vector<jpeg::Task> tasks;
    for (const Decode &one : all) {
      files.push_back(FileOf(one.files));
      tasks.push_back(one.Task());
    }
    jpeg::DecodeOnGpu(files, tasks, gpu);
  }

  // DALI keeps a batch in one piece of pinned memory, which makes this one upload.
  static void RunUnstuffed(Samples<Decode> all, Gpu &gpu) {
    size_t bytes = 0, piece = 0;
    for (const Decode &one : all) bytes += one.scans.size;
    uint8_t *uploaded = gpu.Scratch(bytes);
    jpeg::GpuJob job(all.size);
    for (const Decode &one : all) {
      job.Add(one.ScanAt(uploaded), one.Task());
      uploaded += one.scans.size;
      piece += one.scans.size;
      const uint8_t *end = one.scans.data() + one.scans.size;
      if (&one + 1 != all.end() && (&one)[1].scans.data() == end) continue;
      gpu.Copy(uploaded - piece, end - piece, piece);
      piece = 0;
    }
    job.Run(gpu);
  }
};

DALIFORGE_OPERATOR(Decode, "Decode baseline JPEG files to the pixels that Pillow gives.");

}  // namespace daliforge_ops
