// Lays a batch out in device memory.
#include "decode/job.h"

#include <algorithm>
#include <numeric>

#include "common/arena.h"

namespace daliforge_ops::jpeg {

void GpuJob::Add(const Scan &scan, const Task &task) {
  pictures_.push_back(Plan(scan, task));
  bounds_.insert(bounds_.end(), scan.bounds.begin(), scan.bounds.end());
}

void GpuJob::Run(daliforge::Gpu &gpu) {
  if (pictures_.empty()) return;
  Launch launch{};
  Arena working;
  size_t blocks = 0, groups = 0;
  for (Picture &picture : pictures_) {
    Bind(picture, [&](size_t bytes) -> void * { return working.Reserve(bytes), nullptr; });
    blocks += picture.end_block - picture.first_block;
    groups += picture.ChunkGroups() + picture.block_groups + picture.QuadGroups();
    launch.most_code_pairs = Max(launch.most_code_pairs, picture.header.code_pairs);
  }
  uint8_t *const memory = gpu.Scratch(working.size());
  BlockStart *starts = gpu.Scratch<BlockStart>(blocks);
  gpu.Zero(starts, blocks * sizeof *starts);

  Arena plan;
  const size_t pictures_at = plan.Reserve(pictures_.size() * sizeof(Picture));
  size_t groups_at = plan.Reserve(groups * sizeof(Group));
  const size_t bounds_at = plan.Reserve(bounds_.size() * sizeof(uint32_t));
  uint8_t *const staged = gpu.Staging(plan.size()), *const uploaded = gpu.Scratch(plan.size());

  Arena bound;
  const auto *bounds = reinterpret_cast<const uint32_t *>(uploaded + bounds_at);
  for (Picture &picture : pictures_) {
    Bind(picture, [&](size_t bytes) -> void * { return memory + bound.Reserve(bytes); });
    picture.starts = starts;
    starts += picture.end_block - picture.first_block;
    picture.bounds = bounds;
    bounds += picture.segments + 1;
  }
  std::copy(pictures_.begin(), pictures_.end(), reinterpret_cast<Picture *>(staged + pictures_at));
  std::copy(bounds_.begin(), bounds_.end(), reinterpret_cast<uint32_t *>(staged + bounds_at));
  launch.pictures = {reinterpret_cast<const Picture *>(uploaded + pictures_at),
                     int64_t(pictures_.size())};

  const auto list = [&](const auto &count_of) {
    daliforge::Span<const Group> listed{reinterpret_cast<const Group *>(uploaded + groups_at), 0};
    auto *group = reinterpret_cast<Group *>(staged + groups_at);
    for (int p = 0; p < launch.pictures.size; p++) {
      for (int i = 0, count = count_of(pictures_[p]); i < count; i++) group[listed.size++] = {p, i};
    }
    groups_at += listed.size * sizeof(Group);
    return listed;
  };
  launch.chunk_groups = list([](const Picture &picture) { return picture.ChunkGroups(); });
  launch.block_groups = list([](const Picture &picture) { return picture.block_groups; });
  launch.quad_groups = list([](const Picture &picture) { return picture.QuadGroups(); });
  gpu.Copy(uploaded, staged, plan.size());
  LaunchStages(launch, gpu.stream());
}

constexpr size_t kFewestInPart = 64, kMostParts = 4;

void DecodeOnGpu(const std::vector<File> &files, const std::vector<Task> &tasks,
                 daliforge::Gpu &gpu) {
  std::vector<size_t> starts{0};
  for (size_t i = 0; i < files.size(); i++) {
    starts.push_back(starts[i] + UnstuffedRoom(files[i].size - tasks[i].header->scan_offset));
  }
  uint8_t *const staged = gpu.Staging(starts.back()), *const uploaded = gpu.Scratch(starts.back());
  std::vector<Framing> framings(files.size());
  std::vector<size_t> order(files.size());
  std::iota(order.begin(), order.end(), 0);
  // Each part is uploaded while the next is unstuffed.
  const size_t parts = Clamp<size_t>(files.size() / kFewestInPart, 1, kMostParts);
  for (size_t part = 0; part < parts; part++) {
    const size_t first = files.size() * part / parts, end = files.size() * (part + 1) / parts;
    // The largest come first, so that no thread is left with one at the end.
    std::sort(order.begin() + first, order.begin() + end,
              [&](size_t a, size_t b) { return files[a].size > files[b].size; });
    gpu.host().ForEach(end - first, [&](int64_t place) {
      const size_t i = order[first + place];
      framings[i] = Unstuff(files[i], *tasks[i].header, staged + starts[i]);
    });
    gpu.Copy(uploaded + starts[first], staged + starts[first], starts[end] - starts[first]);
  }
  GpuJob job(files.size());
  for (size_t i = 0; i < files.size(); i++)
    job.Add(framings[i].ScanAt(uploaded + starts[i]), tasks[i]);
  job.Run(gpu);
}

}  // namespace daliforge_ops::jpeg
