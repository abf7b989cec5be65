#include "decode/prepare.h"

#include <new>

#include "common/arena.h"
#include "decode/job.h"
#include "decode/record.h"
#include "decode/unstuff.h"

namespace daliforge_ops::jpeg {
namespace {

constexpr Crop kOnePixel{0, 0, 1, 1};

// Sets the offsets, and the size as if the scans had no stuffed bytes and markers.
void LayOut(const Header &header, Crop crop, Prepared &prepared) {
  Arena arena;
  arena.Reserve(sizeof(Prepared));
  prepared.bounds_at = arena.Reserve(4 * MostBounds(header.segments, header.scan_bytes));
  for (int c = 0; header.has_passes && c < header.components; c++) {
    Record &record = prepared.records[c];
    record.area = PlaneOf(header, c, crop);
    const size_t passes = header.component[c].passes, blocks = record.area.blocks();
    record.passes_at = arena.Reserve(passes * sizeof(Pass));
    record.starts_at = arena.Reserve(passes * blocks * sizeof(uint32_t));
    record.dc_at = arena.Reserve(blocks * sizeof(int16_t));
  }
  prepared.bits_at = arena.Reserve(header.scan_bytes + kScanPadding);
  prepared.size = arena.size();
}

Prepared &Begin(const Header &header, Crop crop, uint8_t *target) {
  Prepared &prepared = *new (target) Prepared{};
  prepared.signature = Prepared::kSignature;
  prepared.header = header;
  prepared.crop = crop;
  LayOut(header, crop, prepared);
  *prepared.Writable<uint32_t>(prepared.bounds_at) = 0;
  return prepared;
}

// Returns the end of the scan's bits.
uint32_t CopyOnlyScan(File file, Prepared &prepared) {
  const Header &header = prepared.header;
  uint32_t *const bounds = prepared.Writable<uint32_t>(prepared.bounds_at);
  const auto [segments, marker, rest] =
      Unstuff({file.data + header.scan_offset, header.scan_bytes}, header.segments,
              prepared.Writable<uint8_t>(prepared.bits_at), bounds);
  const bool may_precede_end = IsRestart(marker) || IsMetadata(marker);
  prepared.complete =
      marker == kEndOfImage || (may_precede_end && memmem(rest.data, rest.size, "\xFF\xD9", 2));
  prepared.segments = segments;
  return bounds[segments];
}

}  // namespace

size_t PreparedRoom(const Header &header, Crop crop) {
  Prepared prepared;
  LayOut(header, crop, prepared);
  return prepared.size;
}

const Prepared &Prepare(File file, const Header &header, Crop crop, uint8_t *target) {
  Prepared &prepared = Begin(header, crop, target);
  const uint32_t bits =
      header.has_passes ? RecordScans(file, prepared) : CopyOnlyScan(file, prepared);
  prepared.size = daliforge::RoundUp<size_t>(prepared.bits_at + bits / 8 + kScanPadding, 16);
  return prepared;
}

size_t BlankRoom() { return PreparedRoom(BlankHeader(), kOnePixel); }

const Prepared &PrepareBlank(bool complete, uint8_t *target) {
  Prepared &prepared = Begin(BlankHeader(), kOnePixel, target);
  prepared.complete = complete;
  return prepared;
}

}  // namespace daliforge_ops::jpeg
