// The device's share of loading a batch. Decoded images exist for one part of it at a time.
#include <algorithm>

#include "common/parts.h"
#include "decode/job.h"
#include "load/batch.h"
#include "resize/job.h"

namespace daliforge_ops::load {
namespace {

Image PartOf(const Sample &sample, const uint8_t *pixels = nullptr) {
  return DenseImage(pixels, sample.part.height(), sample.part.width());
}

bool IsJpeg(const Sample &sample) { return sample.form == Sample::Form::kPreparedJpeg; }

jpeg::Task TaskOf(const Sample &sample, uint8_t *pixels, uint8_t *damaged) {
  return {sample.bytes, CropOf(sample.part), pixels, damaged};
}

// Its staging memory is pinned, so that no upload makes the host wait for earlier work.
class StagingInSlabs final : public daliforge::Gpu {
 public:
  StagingInSlabs(daliforge::Gpu &owner, Slabs &slabs) : owner_(owner), slabs_(slabs) {}

  daliforge::GpuStream stream() const override { return owner_.stream(); }
  daliforge::Cpu &host() override { return owner_.host(); }

 private:
  void *DeviceBytes(size_t bytes) override { return owner_.Scratch(bytes); }
  void *HostBytes(size_t bytes) override { return slabs_.Take(bytes); }

  daliforge::Gpu &owner_;
  Slabs &slabs_;
};

// Copies each sample's bytes to the device, with one call for those that touch.
std::vector<const uint8_t *> Upload(daliforge::Span<const Sample *> samples, daliforge::Gpu &gpu) {
  const auto room = [](const Sample *one) { return RoundUp<size_t>(one->bytes.size, 16); };
  size_t bytes = 0, piece = 0;
  for (const Sample *one : samples) bytes += room(one);
  uint8_t *target = gpu.Scratch(bytes);
  std::vector<const uint8_t *> uploaded;
  for (int64_t i = 0; i < samples.size; i++) {
    uploaded.push_back(target);
    target += room(samples[i]);
    piece += room(samples[i]);
    const uint8_t *end = samples[i]->bytes.data + room(samples[i]);
    if (i + 1 < samples.size && samples[i + 1]->bytes.data == end) continue;
    gpu.Copy(target - piece, end - piece, piece);
    piece = 0;
  }
  return uploaded;
}

std::vector<uint8_t *> ResultsOf(const Sample *first, const Sample *end, uint8_t *pixels) {
  std::vector<uint8_t *> results;
  for (const Sample *one = first; one != end; one++) {
    daliforge::Require(one->verdict == Verdict::kSound && one->form != Sample::Form::kFile,
                       "only prepared samples can be decoded");
    results.push_back(pixels);
    pixels += DenseImage(nullptr, one->draw.y.count, one->draw.x.count).Bytes();
  }
  return results;
}

}  // namespace

void Batch::Decode(size_t first, size_t end, uint8_t *pixels, uint8_t *damaged,
                   daliforge::Cpu &cpu) {
  const std::vector<uint8_t *> results = ResultsOf(&samples[first], samples.data() + end, pixels);
  cpu.ForEach(end - first, [&](int64_t i) {
    const Sample &sample = samples[first + i];
    Buffer buffer;
    const uint8_t *decoded = sample.bytes.data;
    if (IsJpeg(sample)) {
      uint8_t *target = buffer.Reserve(PartOf(sample).Bytes());
      jpeg::DecodeOnCpu(TaskOf(sample, target, damaged + i));
      decoded = target;
    }
    ResizeJob job;
    daliforge::detail::CallingThread thread;
    job.Add(PartOf(sample, decoded), results[i], sample.draw);
    job.Run(thread);
  });
}

void Batch::Decode(size_t first, size_t end, uint8_t *pixels, uint8_t *damaged,
                   daliforge::Gpu &owner) {
  const std::vector<uint8_t *> results = ResultsOf(&samples[first], samples.data() + end, pixels);
  // In the order of their addresses, so that those that touch take one upload.
  std::vector<const Sample *> sorted;
  for (size_t i = first; i < end; i++) sorted.push_back(&samples[i]);
  std::sort(sorted.begin(), sorted.end(),
            [](auto *a, auto *b) { return std::less()(a->bytes.data, b->bytes.data); });
  std::vector<size_t> needs;
  for (const Sample *one : sorted) needs.push_back(one->working_bytes);

  StagingInSlabs whole(owner, slabs_);
  Parts(needs).Run(whole, [&](size_t from, size_t to, daliforge::Gpu &gpu) {
    const std::vector<const uint8_t *> uploaded = Upload({&sorted[from], int64_t(to - from)}, gpu);
    const auto room = [](const Sample &one) {
      return IsJpeg(one) ? RoundUp<size_t>(PartOf(one).Bytes(), 16) : 0;
    };
    size_t bytes = 0;
    for (size_t i = from; i < to; i++) bytes += room(*sorted[i]);
    uint8_t *decoded = gpu.Scratch(bytes);
    jpeg::GpuJob jpegs(to - from);
    ResizeJob resize(to - from);
    for (size_t i = from; i < to; decoded += room(*sorted[i++])) {
      const Sample &sample = *sorted[i];
      const size_t row = &sample - &samples[first];
      if (IsJpeg(sample)) jpegs.Add(TaskOf(sample, decoded, damaged + row), uploaded[i - from]);
      resize.Add(PartOf(sample, IsJpeg(sample) ? decoded : uploaded[i - from]), results[row],
                 sample.draw);
    }
    jpegs.Run(gpu);
    resize.Run(gpu);
  });
}

}  // namespace daliforge_ops::load
