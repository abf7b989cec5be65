// Runs the GPU's jobs in host memory, with the stages on the host in place of kernels.
#pragma once

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <deque>

#include "decode/chunks.h"
#include "decode/colour.h"
#include "decode/job.h"
#include "decode/passes.h"

void daliforge::Gpu::Copy(void *to, const void *from, size_t bytes) {
  std::memcpy(to, from, bytes);
}
void daliforge::Gpu::Zero(void *at, size_t bytes) {
  std::fill_n(static_cast<char *>(at), bytes, 0);
}

namespace daliforge_ops::jpeg {

static int launches;

void LaunchStages(const Launch &launch, daliforge::GpuStream) {
  const auto &all = launch.pictures;
  const Threads alone{0, 1};
  static Lookup lookups[3];
  static SettleMemory settling;
  static JoinMemory joining;
  static BlockMemory blocks;
  for (const Picture &picture : all) BuildLookups(picture, alone);
  for (auto [p, i] : launch.chunk_groups) SettleGroup(all[p], i, lookups, settling, alone);
  for (const Picture &picture : all) JoinGroups(picture, lookups, joining, alone);
  for (auto [p, i] : launch.chunk_groups) IndexGroup(all[p], i, lookups, alone);
  for (const Picture &picture : all) SumDcValues(picture, joining.sums, alone);
  for (auto [p, i] : launch.block_groups) DecodeBlocks(all[p], i, blocks, alone);
  for (auto [p, i] : launch.pass_groups) DecodePasses(all[p], i, blocks.coefficients, alone);
  for (auto [p, i] : launch.quad_groups) WritePixels(all[p], i, alone);
  launches++;
}

}  // namespace daliforge_ops::jpeg

namespace {

using namespace daliforge_ops::jpeg;
using Bytes = std::vector<uint8_t>;

struct StandIn final : daliforge::Gpu {
  daliforge::GpuStream stream() const override { return nullptr; }
  daliforge::Cpu &host() override { return thread; }
  void *DeviceBytes(size_t bytes) override { return taken += bytes, HostBytes(bytes); }
  void *HostBytes(size_t bytes) override { return pieces.emplace_back(bytes, 0xA5).data(); }

  daliforge::detail::CallingThread thread;
  std::deque<Bytes> pieces;
  size_t taken = 0;
};

struct Sample {
  Bytes file, prepared, expected, found;  // The last two end with the flag.
  Header header;
};

template <class Task>
bool Check(const std::vector<Task> &tasks, std::deque<Sample> &samples) {
  for (Sample &one : samples) std::fill(one.found.begin(), one.found.end(), 7);
  StandIn gpu;
  launches = 0;
  DecodeOnGpu(tasks, gpu);
  std::printf("%d parts in %zu bytes\n", launches, gpu.taken);
  return std::all_of(samples.begin(), samples.end(),
                     [](const Sample &one) { return one.found == one.expected; });
}

}  // namespace

// Whether a batch in parts gives each file its own pixels. It prints the memory that it took.
static bool DecodesInParts(const std::vector<Bytes> &originals) {
  std::deque<Sample> samples;
  std::vector<FileTask> files;
  std::vector<Task> prepared;
  for (const Bytes &original : originals) {
    Sample &one = samples.emplace_back();
    one.file = original;
    const File file{one.file.data(), int64_t(one.file.size())};
    if (ReadHeader(file, one.header)) return false;
    const Crop crop{0, 0, Min(one.header.height, 100), Min(one.header.width, 100)};
    one.expected = one.found = Bytes(3 * crop.height * crop.width + 1);
    DecodeOnCpu(FileTask{file, &one.header, crop, one.expected.data(), &one.expected.back()});
    one.prepared.resize(PreparedRoom(one.header, crop));
    const int64_t size = Prepare(file, one.header, crop, one.prepared.data()).size;
    files.push_back({file, &one.header, crop, one.found.data(), &one.found.back()});
    prepared.push_back({{one.prepared.data(), size}, crop, one.found.data(), &one.found.back()});
  }
  return Check(files, samples) && Check(prepared, samples);
}
