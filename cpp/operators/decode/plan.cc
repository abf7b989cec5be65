// Works out which blocks a crop needs.
#include "common/arena.h"
#include "decode/job.h"

namespace daliforge_ops::jpeg {
namespace {

// libjpeg smooths only the ratios 2:1, and then not across a component of one or two columns.
Upsampling UpsamplingOf(const Plane &plane) {
  if (plane.step_x == 1 && plane.step_y == 1) return Upsampling::kNone;
  if (plane.step_x == 1 && plane.step_y == 2) return Upsampling::kDown;
  if (plane.step_x != 2 || plane.step_y > 2 || plane.width <= 2) return Upsampling::kRepeat;
  return plane.step_y == 1 ? Upsampling::kAcross : Upsampling::kBoth;
}

struct Blocks {
  int first, count;
};

// Smoothing reads one more sample on each side.
Blocks BlocksUnder(int first_pixel, int pixels, int step, int samples) {
  const int margin = step == 2;
  const int first = Max(first_pixel / step - margin, 0) / 8;
  const int last = Min((first_pixel + pixels - 1) / step + margin, samples - 1) / 8;
  return {first, last - first + 1};
}

// The planes, and for a file of one scan its rows of MCUs.
Picture Outline(const Header &header, Crop crop) {
  Picture picture{};
  picture.header = header;
  picture.crop = crop;
  picture.slot_period = header.code_pairs == 1 ? 1 : header.blocks_in_mcu;
  int slot = 0, first_row = header.mcus_down, end_row = 0;
  for (int c = 0; c < header.components; c++) {
    const Component &component = header.component[c];
    Plane &plane = picture.planes[c] = PlaneOf(header, c, crop);
    plane.first_slot = slot;
    plane.first_group = picture.block_groups;
    picture.block_groups += DivideUp(plane.blocks(), kBlocksInGroup);
    if (header.has_passes) continue;
    for (int i = 0; i < component.across * component.down; i++, slot++) {
      picture.code_pair_of_slot |= component.code_pair << 2 * slot;
      picture.component_of_slot |= c << 2 * slot;
    }
    first_row = Min(first_row, plane.top / component.down);
    end_row = Max(end_row, DivideUp(plane.top + plane.down, component.down));
  }
  picture.first_block = first_row * header.mcus_across * header.blocks_in_mcu;
  picture.end_block = end_row * header.mcus_across * header.blocks_in_mcu;
  return picture;
}

}  // namespace

Plane PlaneOf(const Header &header, int c, Crop crop) {
  const Component &component = header.component[c];
  Plane plane{};
  plane.step_x = header.most_across / component.across;
  plane.step_y = header.most_down / component.down;
  plane.width = DivideUp(header.width, plane.step_x);
  plane.height = DivideUp(header.height, plane.step_y);
  plane.upsampling = UpsamplingOf(plane);
  const Blocks x = BlocksUnder(crop.left, crop.width, plane.step_x, plane.width);
  const Blocks y = BlocksUnder(crop.top, crop.height, plane.step_y, plane.height);
  plane.left = x.first;
  plane.across = x.count;
  plane.top = y.first;
  plane.down = y.count;
  return plane;
}

Picture Plan(const Task &task, const uint8_t *there) {
  const Prepared &prepared = task.summary();
  Picture picture = Outline(prepared.header, task.crop);
  picture.pixels = task.pixels;
  picture.damaged = task.damaged;
  picture.complete = prepared.complete;
  picture.prepared = reinterpret_cast<const Prepared *>(there);
  picture.scan = reinterpret_cast<const uint32_t *>(there + prepared.bits_at);
  picture.bounds = reinterpret_cast<const uint32_t *>(there + prepared.bounds_at);
  picture.segments = prepared.segments;
  const uint32_t bits = prepared.At<uint32_t>(prepared.bounds_at)[prepared.segments];
  picture.chunk_count = DivideUp(bits, kChunkBits);
  return picture;
}

size_t WorkingBytes(const Header &header, Crop crop) {
  constexpr size_t kForAlignment = 1024;
  Picture picture = Outline(header, crop);
  picture.chunk_count = header.has_passes ? 0 : DivideUp<int>(8 * header.scan_bytes, kChunkBits);
  Arena arena;
  Bind(picture, [&](size_t bytes) -> void * { return arena.Reserve(bytes), nullptr; });
  return arena.size() + (picture.end_block - picture.first_block) * sizeof(BlockStart) +
         (picture.ChunkGroups() + picture.block_groups + picture.QuadGroups()) * sizeof(Group) +
         sizeof picture + kForAlignment;
}

}  // namespace daliforge_ops::jpeg
