// Runs the GPU's stages on the host, one group after another.
#include <memory>

#include "decode/chunks.h"
#include "decode/colour.h"
#include "decode/job.h"
#include "decode/passes.h"

namespace daliforge_ops::jpeg {

void DecodeOnCpu(const Task &task) {
  // Each piece is an allocation of its own, so that AddressSanitizer sees its bounds.
  std::vector<std::unique_ptr<uint8_t[]>> pieces;
  const auto take = [&](size_t bytes) -> void * {
    return pieces.emplace_back(new uint8_t[bytes]).get();
  };
  Picture picture = Plan(task, task.prepared.data);
  std::vector<BlockStart> starts(picture.end_block - picture.first_block);
  picture.starts = starts.data();
  Bind(picture, take);

  const Threads alone{0, 1};
  Lookup lookups[3];
  SettleMemory settling;
  JoinMemory joining;
  BlockMemory blocks;
  BuildLookups(picture, alone);
  for (int i = 0; i < picture.ChunkGroups(); i++) SettleGroup(picture, i, lookups, settling, alone);
  JoinGroups(picture, lookups, joining, alone);
  for (int i = 0; i < picture.ChunkGroups(); i++) IndexGroup(picture, i, lookups, alone);
  SumDcValues(picture, joining.sums, alone);
  for (int i = 0; i < picture.block_groups; i++) {
    picture.header.has_passes ? DecodePasses(picture, i, blocks.coefficients, alone)
                              : DecodeBlocks(picture, i, blocks, alone);
  }
  for (int i = 0; i < picture.QuadGroups(); i++) WritePixels(picture, i, alone);
}

void DecodeOnCpu(const FileTask &task) {
  const size_t room = PreparedRoom(*task.header, task.crop);
  const std::unique_ptr<uint8_t[]> bytes(new uint8_t[room]);
  Prepare(task.file, *task.header, task.crop, bytes.get());
  DecodeOnCpu(Task{{bytes.get(), int64_t(room)}, task.crop, task.pixels, task.damaged});
}

bool IsScanIntact(File file, const Header &header) {
  const Crop whole{0, 0, header.height, header.width};
  const size_t room = PreparedRoom(header, whole);
  const std::unique_ptr<uint8_t[]> bytes(new uint8_t[room]);
  Prepare(file, header, whole, bytes.get());
  uint8_t incomplete;
  Picture picture = Plan({{bytes.get(), int64_t(room)}, whole, nullptr, &incomplete}, bytes.get());
  Lookup lookups[3];
  picture.lookups = lookups;
  BuildLookups(picture, Threads{0, 1});
  const Walker walker = GuessingWalker(picture, lookups);
  for (int segment = 0; !incomplete && segment < picture.segments; segment++) {
    const uint32_t end = picture.bounds[segment + 1];
    const uint32_t blocks =
        Min(FirstBlockOf(picture, segment + 1), picture.end_block) - FirstBlockOf(picture, segment);
    Cursor at{picture.bounds[segment], 0};
    if (walker.Walk(at, end, blocks) != blocks || at.bit > end || end - at.bit >= 8) return false;
  }
  return !incomplete;
}

}  // namespace daliforge_ops::jpeg
