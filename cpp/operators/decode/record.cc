#include "decode/record.h"

#include <algorithm>

#include "decode/ac_walks.h"
#include "decode/dc_walks.h"
#include "decode/unstuff.h"

namespace daliforge_ops::jpeg {

using daliforge::DivideUp, daliforge::Max, daliforge::Min;

void Table::Build(const Code &from, int widest) {
  code.SetLengths(from);
  std::copy_n(from.symbols, 256, code.symbols);
  Entry *next = quick;
  const uint8_t *symbol = from.symbols;
  for (int length = 1; length <= kQuickBits; length++) {
    for (int i = 0; i < from.counts[length - 1]; i++, symbol++) {
      const int run = *symbol >> 4, size = *symbol & 15;
      const int reach = size && size <= widest && run < 15 ? 1 << run : *symbol ? kUnusual : 0;
      const Entry entry{int16_t(reach), uint8_t(length + size), *symbol};
      next = std::fill_n(next, 1 << (kQuickBits - length), entry);
    }
  }
  std::fill(next, std::end(quick), Entry{kUnusual, 0, 0});
}

namespace {

// Calls take(place in the area, place in the scan) for each of a member's blocks in the area.
template <class Take>
void ForEachBlock(const Scan &scan, int member, Area area, const Take &take) {
  const int across = scan.member[member].across, down = scan.member[member].down;
  const size_t slots = scan.blocks_in_mcu;
  size_t first_slot = 0;
  for (int i = 0; i < member; i++) first_slot += scan.member[i].across * scan.member[i].down;
  for (int row = 0; row < area.down; row++) {
    const int y = area.top + row;
    const size_t in_row = y / down * scan.mcus_across * slots + first_slot + y % down * across;
    for (int column = 0; column < Min(across, area.across); column++) {
      const int x = area.left + column;
      size_t from = in_row + x / across * slots + x % across;
      for (int i = column; i < area.across; i += across, from += slots) {
        take(row * area.across + i, from);
      }
    }
  }
}

class Recorder {
 public:
  explicit Recorder(Prepared &prepared)
      : prepared_(prepared), bytes_(prepared.Writable<uint8_t>(prepared.bits_at)) {}

  uint32_t Run(File file) {
    const Header &header = prepared_.header;
    for (int c = 0; c < header.components; c++) {
      std::fill_n(DcOf(c), prepared_.records[c].area.blocks(), 0);
    }
    prepared_.complete = !header.breaks_off;
    Header again{};
    Parser parser(file, again);
    Scan scan;
    for (int i = 0; i < header.scans && !parser.Next(scan); i++) {
      std::vector<uint32_t> bounds(MostBounds(scan.segments, scan.bits.size), end_bit_);
      const Framing framing = Unstuff(scan.bits, scan.segments, bytes_, bounds.data());
      bounds.resize(framing.segments + 1);
      end_bit_ = bounds.back();
      prepared_.complete &= framing.marker != kEndOfFile;
      if (framing.marker != kEndOfFile) parser.SkipTo(framing.rest.data - 2);
      scan.first == 0 ? RecordDcScan(scan, bounds) : AddAcScan(scan, std::move(bounds));
    }
    RecordAcScans();
    return end_bit_;
  }

 private:
  uint16_t *DcOf(int c) { return prepared_.Writable<uint16_t>(prepared_.records[c].dc_at); }
  uint32_t *StartsOf(int c) { return prepared_.Writable<uint32_t>(prepared_.records[c].starts_at); }

  // Up to the end of the last row that the crop needs.
  size_t BlocksToWalk(const Scan &scan) const {
    int rows = 0;
    for (int i = 0; i < scan.members; i++) {
      const Area area = prepared_.records[scan.member[i].component].area;
      rows = Max(rows, DivideUp(area.top + area.down, scan.member[i].down));
    }
    return size_t(rows) * scan.mcus_across * scan.blocks_in_mcu;
  }

  const Pass *AddPass(const Scan &scan, const Scan::Member &member) {
    const int c = member.component;
    Pass &pass = prepared_.Writable<Pass>(prepared_.records[c].passes_at)[passes_[c]++];
    pass.first = Max(scan.first, 1);
    pass.last = scan.last;
    pass.shift = scan.shift;
    pass.refines = scan.refines;
    pass.table.Build(member.codes[1], pass.Widest());
    return &pass;
  }

  // A sequential scan is one of these too, and is its components' only pass.
  void RecordDcScan(const Scan &scan, const std::vector<uint32_t> &bounds) {
    const bool is_sequential = scan.last > 0;
    Table tables[3];
    const Pass *passes[3] = {};
    for (int i = 0; i < scan.members && !scan.refines; i++) {
      tables[i].Build(scan.member[i].codes[0], 15);
      if (is_sequential) passes[i] = AddPass(scan, scan.member[i]);
    }
    const size_t blocks = BlocksToWalk(scan);
    const size_t in_segment = size_t(scan.mcus_in_segment) * scan.blocks_in_mcu;
    std::vector<uint16_t> levels(blocks);
    std::vector<uint32_t> starts(is_sequential ? blocks : 0);
    const auto walk = [&] {
      for (size_t i = 0; i + 1 < bounds.size() && i * in_segment < blocks; i++) {
        const Segment segment{bytes_, bounds[i], bounds[i + 1]};
        const size_t first = i * in_segment, end = Min(first + in_segment, blocks);
        prepared_.complete &= scan.refines ? WalkDcRefinements(segment, first, end, levels.data())
                                           : WalkDc(segment, scan, tables, passes, first, end,
                                                    levels.data(), starts.data());
      }
    };
    WithBestIsa([&](auto isa) { isa.Apart(walk); });
    for (int i = 0; i < scan.members; i++) {
      const int c = scan.member[i].component, shift = scan.shift;
      const Area area = prepared_.records[c].area;
      uint16_t *const dc = DcOf(c);
      ForEachBlock(scan, i, area, [&](int to, size_t from) { dc[to] |= levels[from] << shift; });
      if (!is_sequential) continue;
      ForEachBlock(scan, i, area, [&](int to, size_t from) { StartsOf(c)[to] = starts[from]; });
    }
  }

  void AddAcScan(const Scan &scan, std::vector<uint32_t> bounds) {
    const int c = scan.member[0].component;
    blocks_across_[c] = scan.mcus_across;
    ac_scans_.push_back({AddPass(scan, scan.member[0]),
                         c,
                         BlocksToWalk(scan),
                         size_t(scan.mcus_in_segment),
                         std::move(bounds),
                         {}});
  }

  void RecordAcScans() {
    prepared_.complete &= WalkAcScans(bytes_, ac_scans_);
    uint32_t *next[] = {StartsOf(0), StartsOf(1), StartsOf(2)};
    for (const AcScan &scan : ac_scans_) {
      const int c = scan.component;
      const Area area = prepared_.records[c].area;
      for (int y = area.top; y < area.top + area.down; y++) {
        next[c] =
            std::copy_n(&scan.starts[y * blocks_across_[c] + area.left], area.across, next[c]);
      }
    }
  }

  Prepared &prepared_;
  uint8_t *const bytes_;
  uint32_t end_bit_ = 0;
  int passes_[3] = {}, blocks_across_[3] = {};
  std::vector<AcScan> ac_scans_;
};

}  // namespace

uint32_t RecordScans(File file, Prepared &prepared) { return Recorder(prepared).Run(file); }

}  // namespace daliforge_ops::jpeg
