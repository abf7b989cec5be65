#include "decode/record.h"

#include <memory>
#include <vector>

#include "common/vectors.h"
#include "decode/unstuff.h"
#include "decode/walks.h"

namespace daliforge_ops::jpeg {
namespace {

void Describe(const Scan &scan, const Code &code, const Moves &moves, Pass &pass) {
  pass.first = Max(scan.first, 1);
  pass.last = scan.last;
  pass.shift = scan.shift;
  pass.refines = scan.refines;
  pass.code = moves.code();
  uint16_t *next = pass.quick;
  const uint8_t *symbol = code.symbols;
  for (int length = 1; length <= Pass::kQuickBits; length++) {
    for (int i = 0; i < code.counts[length - 1]; i++) {
      next = std::fill_n(next, 1 << (Pass::kQuickBits - length), *symbol++ << 8 | length);
    }
  }
  std::fill(next, std::end(pass.quick), 0);
}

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

template <bool kDeposits>
class Recorder {
 public:
  explicit Recorder(Prepared &prepared)
      : prepared_(prepared), bytes_(prepared.Writable<uint8_t>(prepared.bits_at)) {}

  uint32_t Run(File file) {
    const Header &header = prepared_.header;
    for (int c = 0; c < header.components; c++) {
      const Record &record = prepared_.records[c];
      std::fill_n(prepared_.Writable<uint16_t>(record.dc_at), record.area.blocks(), 0);
    }
    prepared_.complete = !header.breaks_off;
    Header again{};
    Parser parser(file, again);
    Scan scan;
    for (int i = 0; i < header.scans && !parser.Next(scan); i++) Add(scan);
    return bounds_[0];
  }

 private:
  void Add(const Scan &scan) {
    bounds_.resize(MostBounds(scan.segments, scan.bits.size));
    const Framing framing = Unstuff(scan.bits, scan.segments, bytes_, bounds_.data());
    if (framing.marker == kEndOfFile) prepared_.complete = false;

    int rows = 0;
    for (int i = 0; i < scan.members; i++) {
      const Area area = prepared_.records[scan.member[i].component].area;
      rows = Max(rows, DivideUp(area.top + area.down, scan.member[i].down));
      BuildMoves(scan, i);
    }
    const size_t blocks = size_t(rows) * scan.mcus_across * scan.blocks_in_mcu;
    const size_t in_segment = size_t(scan.mcus_in_segment) * scan.blocks_in_mcu;
    if (scan.first == 0) levels_.assign(blocks, 0);
    if (scan.last > 0) starts_.assign(blocks, 0);
    if (scan.first > 0) masks_[scan.member[0].component].resize(blocks);
    for (int i = 0; i < framing.segments && i * in_segment < blocks; i++) {
      const Place place(bytes_, bounds_[i], bounds_[i + 1]);
      if (!Walk(scan, place, i * in_segment, Min((i + 1) * in_segment, blocks))) {
        prepared_.complete = false;
      }
    }
    for (int i = 0; i < scan.members; i++) Keep(scan, i);
    bounds_[0] = bounds_[framing.segments];
  }

  void BuildMoves(const Scan &scan, int member) {
    const Code(&codes)[2] = scan.member[member].codes;
    if (scan.first == 0 && !scan.refines) moves_[member][0].Build(codes[0], Coding::kDc, 0);
    if (scan.last == 0) return;
    const Coding progressive = scan.refines ? Coding::kRefining : Coding::kFirst;
    moves_[member][1].Build(codes[1], scan.first ? progressive : Coding::kSequential, scan.shift);
  }

  bool Walk(const Scan &scan, Place place, size_t first, size_t end) {
    if (scan.first == 0) {
      return scan.refines ? WalkDcRefinements(place, first, end, levels_.data())
                          : WalkDc(place, scan, moves_, first, end, levels_.data(), starts_.data());
    }
    uint64_t *const masks = masks_[scan.member[0].component].data();
    if (!scan.refines) {
      return WalkFirstBits(place, scan, moves_[0][1], first, end, masks, starts_.data());
    }
    return WalkRefinements<kDeposits>(place, scan, moves_[0][1], first, end, masks, starts_.data());
  }

  // Moves what the crop needs of a member to its record.
  void Keep(const Scan &scan, int member) {
    const int c = scan.member[member].component;
    const Record &record = prepared_.records[c];
    if (scan.first == 0) {
      uint16_t *const dc = prepared_.Writable<uint16_t>(record.dc_at);
      ForEachBlock(scan, member, record.area,
                   [&](int to, size_t from) { dc[to] |= levels_[from] << scan.shift; });
    }
    if (scan.last == 0) return;
    const size_t pass = passes_[c]++;
    Describe(scan, scan.member[member].codes[1], moves_[member][1],
             prepared_.Writable<Pass>(record.passes_at)[pass]);
    uint32_t *const starts =
        prepared_.Writable<uint32_t>(record.starts_at) + pass * record.area.blocks();
    ForEachBlock(scan, member, record.area,
                 [&](int to, size_t from) { starts[to] = starts_[from]; });
  }

  Prepared &prepared_;
  uint8_t *const bytes_;
  int passes_[3] = {};
  std::vector<uint64_t> masks_[3];
  // These are the current scan's, in its order.
  std::vector<uint32_t> bounds_{0}, starts_;
  std::vector<uint16_t> levels_;
  Moves moves_[3][2];
};

#if defined(__x86_64__)
template <bool kDeposits>
__attribute__((target("avx2,bmi,bmi2,popcnt"),
               flatten)) uint32_t RecordWithBmi(File file, Prepared &prepared) {
  return Recorder<kDeposits>(prepared).Run(file);
}
#endif

}  // namespace

uint32_t RecordScans(File file, Prepared &prepared) {
#if defined(__x86_64__)
  if (cpu::UsesAvx2() && __builtin_cpu_supports("bmi2")) {
    // Before Zen 3, AMD's processors take up to hundreds of cycles to deposit bits.
    const bool is_slow = __builtin_cpu_is("amdfam15h") || __builtin_cpu_is("amdfam17h");
    return is_slow ? RecordWithBmi<false>(file, prepared) : RecordWithBmi<true>(file, prepared);
  }
#endif
  return Recorder<false>(prepared).Run(file);
}

}  // namespace daliforge_ops::jpeg
