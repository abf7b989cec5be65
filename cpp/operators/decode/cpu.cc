// Runs the GPU's stages on the host, one group after another.
#include <memory>

#include "decode/chunks.h"
#include "decode/colour.h"
#include "decode/job.h"

namespace daliforge_ops::jpeg {

void DecodeOnCpu(const Scan &scan, const Task &task) {
  // Each piece is an allocation of its own, so that AddressSanitizer sees its bounds.
  std::vector<std::unique_ptr<uint8_t[]>> pieces;
  const auto take = [&](size_t bytes) -> void * {
    return pieces.emplace_back(new uint8_t[bytes]).get();
  };
  Picture picture = Plan(scan, task);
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
  for (int i = 0; i < picture.block_groups; i++) DecodeBlocks(picture, i, blocks, alone);
  for (int i = 0; i < picture.QuadGroups(); i++) WritePixels(picture, i, alone);
}

void DecodeOnCpu(File file, const Task &task) {
  std::vector<uint8_t> bytes(file.size - task.header->scan_offset + kScanPadding);
  DecodeOnCpu(Unstuff(file, *task.header, bytes.data()).ScanAt(bytes.data()), task);
}

bool IsScanIntact(File file, const Header &header) {
  std::vector<uint8_t> bytes(file.size - header.scan_offset + kScanPadding);
  const Framing framing = Unstuff(file, header, bytes.data());
  uint8_t incomplete;
  const Task whole{&header, {0, 0, header.height, header.width}, nullptr, &incomplete};
  Picture picture = Plan(framing.ScanAt(bytes.data()), whole);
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
