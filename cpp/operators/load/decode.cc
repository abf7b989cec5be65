// The device's share of loading a batch. Decoded images exist for one part of it at a time.
#include <algorithm>

#include "common/arena.h"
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

const jpeg::Prepared &PreparedOf(const Sample &sample) {
  return *reinterpret_cast<const jpeg::Prepared *>(sample.bytes.data);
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

size_t WorkingBytes(const Sample &sample) {
  const Image part = PartOf(sample);
  const size_t between =
      Max(size_t(part.height) * sample.draw.x.count, size_t(part.width) * sample.draw.y.count) *
      kChannels;
  if (!IsJpeg(sample)) return part.Bytes() + between;
  const jpeg::Prepared &prepared = PreparedOf(sample);
  return part.Bytes() + between + sample.bytes.size +
         jpeg::WorkingBytes(prepared.header, prepared.crop);
}

void Batch::Decode(size_t first, size_t end, uint8_t *pixels, uint8_t *damaged,
                   daliforge::Cpu &cpu) const {
  const std::vector<uint8_t *> results = ResultsOf(&samples[first], samples.data() + end, pixels);
  cpu.ForEach(end - first, [&](int64_t i) {
    const Sample &sample = samples[first + i];
    Buffer buffer;
    const uint8_t *decoded = sample.bytes.data;
    if (IsJpeg(sample)) {
      uint8_t *target = buffer.Reserve(PartOf(sample).Bytes());
      jpeg::DecodeOnCpu({sample.bytes, PreparedOf(sample).crop, target, damaged + i});
      decoded = target;
    }
    ResizeJob job;
    daliforge::detail::CallingThread thread;
    job.Add(PartOf(sample, decoded), results[i], sample.draw);
    job.Run(thread);
  });
}

void Batch::Decode(size_t first, size_t end, uint8_t *pixels, uint8_t *damaged,
                   daliforge::Gpu &whole) const {
  const std::vector<uint8_t *> results = ResultsOf(&samples[first], samples.data() + end, pixels);
  // In the order of their addresses, so that those that touch take one upload.
  std::vector<const Sample *> sorted;
  for (size_t i = first; i < end; i++) sorted.push_back(&samples[i]);
  std::sort(sorted.begin(), sorted.end(),
            [](auto *a, auto *b) { return std::less()(a->bytes.data, b->bytes.data); });
  std::vector<size_t> needs;
  for (const Sample *one : sorted) needs.push_back(WorkingBytes(*one));

  Parts(needs).Run(whole, [&](size_t from, size_t to, daliforge::Gpu &gpu) {
    Arena arena;
    std::vector<size_t> offsets;
    for (size_t i = from; i < to; i++) offsets.push_back(arena.Reserve(PartOf(*sorted[i]).Bytes()));
    uint8_t *const memory = gpu.Scratch(arena.size());
    std::vector<jpeg::Task> tasks;
    ResizeJob resize;
    for (size_t i = from, run = from; i < to; i++) {
      const Sample &sample = *sorted[i];
      const size_t row = &sample - &samples[first];
      uint8_t *const decoded = memory + offsets[i - from];
      resize.Add(PartOf(sample, decoded), results[row], sample.draw);
      if (IsJpeg(sample)) {
        tasks.push_back({sample.bytes, PreparedOf(sample).crop, decoded, damaged + row});
        run = i + 1;
        continue;
      }
      const uint8_t *next = sample.bytes.data + RoundUp<int64_t>(sample.bytes.size, 16);
      if (i + 1 < to && !IsJpeg(*sorted[i + 1]) && sorted[i + 1]->bytes.data == next) continue;
      const uint8_t *start = sorted[run]->bytes.data;
      gpu.Copy(memory + offsets[run - from], start, next - start);
      run = i + 1;
    }
    jpeg::DecodeOnGpu(tasks, gpu);
    resize.Run(gpu);
  });
}

}  // namespace daliforge_ops::load
