// Lays a batch out in device memory.
#include "decode/job.h"

#include <algorithm>
#include <numeric>

#include "common/arena.h"
#include "common/parts.h"

namespace daliforge_ops::jpeg {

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
  uint8_t *const staged = gpu.Staging(plan.size()), *const uploaded = gpu.Scratch(plan.size());

  Arena bound;
  for (Picture &picture : pictures_) {
    Bind(picture, [&](size_t bytes) -> void * { return memory + bound.Reserve(bytes); });
    picture.starts = starts;
    starts += picture.end_block - picture.first_block;
  }
  std::copy(pictures_.begin(), pictures_.end(), reinterpret_cast<Picture *>(staged + pictures_at));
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
  launch.block_groups =
      list([](const Picture &p) { return p.header.has_passes ? 0 : p.block_groups; });
  launch.pass_groups =
      list([](const Picture &p) { return p.header.has_passes ? p.block_groups : 0; });
  launch.quad_groups = list([](const Picture &picture) { return picture.QuadGroups(); });
  gpu.Copy(uploaded, staged, plan.size());
  LaunchStages(launch, gpu.stream());
}

void DecodeOnGpu(const std::vector<Task> &tasks, daliforge::Gpu &gpu) {
  std::vector<size_t> needs;
  for (const Task &task : tasks) {
    needs.push_back(task.prepared.size + WorkingBytes(task.summary().header, task.crop));
  }
  Parts(needs).Run(gpu, [&](size_t first, size_t end, daliforge::Gpu &reused) {
    size_t bytes = 0, piece = 0;
    for (size_t i = first; i < end; i++) bytes += tasks[i].prepared.size;
    uint8_t *uploaded = reused.Scratch(bytes);
    GpuJob job(end - first);
    for (size_t i = first; i < end; i++) {
      const daliforge::Span<const uint8_t> prepared = tasks[i].prepared;
      job.Add(tasks[i], uploaded);
      uploaded += prepared.size;
      piece += prepared.size;
      if (i + 1 < end && tasks[i + 1].prepared.data == prepared.end()) continue;
      reused.Copy(uploaded - piece, prepared.end() - piece, piece);
      piece = 0;
    }
    job.Run(reused);
  });
}

// `starts` has the offset of each file's room in `staged`.
static void PrepareLargestFirst(const FileTask *tasks, size_t count, uint8_t *staged,
                                const size_t *starts, daliforge::Cpu &threads) {
  // In this order, no thread is left with a large one at the end.
  std::vector<size_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  const auto cost = [&](size_t i) {
    return std::pair(tasks[i].header->has_passes, tasks[i].file.size);
  };
  std::sort(order.begin(), order.end(), [&](size_t a, size_t b) { return cost(a) > cost(b); });
  threads.ForEach(count, [&](int64_t place) {
    const FileTask &task = tasks[order[place]];
    Prepare(task.file, *task.header, task.crop, staged + starts[order[place]]);
  });
}

void DecodeOnGpu(const std::vector<FileTask> &tasks, daliforge::Gpu &gpu) {
  constexpr size_t kFewestInUpload = 64, kMostUploads = 4;
  std::vector<size_t> starts{0}, needs;
  for (const FileTask &task : tasks) {
    const size_t room = PreparedRoom(*task.header, task.crop);
    starts.push_back(starts.back() + room);
    needs.push_back(room + WorkingBytes(*task.header, task.crop));
  }
  if (tasks.empty()) return;
  uint8_t *const staged = gpu.Staging(starts.back());
  // Each upload runs while the next files are prepared. Walks take far longer than their uploads,
  // so they are shared out all at once, which keeps the threads busy.
  const bool walks = std::any_of(tasks.begin(), tasks.end(),
                                 [](const FileTask &task) { return task.header->has_passes; });
  if (walks) PrepareLargestFirst(tasks.data(), tasks.size(), staged, starts.data(), gpu.host());
  Parts(needs).Run(gpu, [&](size_t first, size_t end, daliforge::Gpu &reused) {
    uint8_t *const uploaded = reused.Scratch(starts[end] - starts[first]);
    const auto there = [&](size_t i) { return uploaded + (starts[i] - starts[first]); };
    const size_t count = end - first;
    const size_t uploads = Clamp<size_t>(count / kFewestInUpload, 1, kMostUploads);
    for (size_t i = 0; i < uploads; i++) {
      const size_t from = first + count * i / uploads, to = first + count * (i + 1) / uploads;
      if (!walks) PrepareLargestFirst(&tasks[from], to - from, staged, &starts[from], gpu.host());
      reused.Copy(there(from), staged + starts[from], starts[to] - starts[from]);
    }
    GpuJob job(count);
    for (size_t i = first; i < end; i++) {
      const File prepared{staged + starts[i], int64_t(starts[i + 1] - starts[i])};
      job.Add({prepared, tasks[i].crop, tasks[i].pixels, tasks[i].damaged}, there(i));
    }
    job.Run(reused);
  });
}

}  // namespace daliforge_ops::jpeg
