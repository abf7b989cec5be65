#include "decode/header.h"

#include <algorithm>

#include "decode/parser.h"

namespace daliforge_ops::jpeg {
namespace {

void TakeOnlyScan(const Scan &scan, Header &header) {
  header.scans = 1;
  header.blocks_in_mcu = scan.blocks_in_mcu;
  header.mcus_in_segment = scan.mcus_in_segment;
  header.segments = scan.segments;
  for (int c = 0; c < header.components; c++) {
    const Code(&pair)[2] = scan.member[c].codes;
    int index = 0;
    while (index < header.code_pairs && std::memcmp(header.codes[index], pair, sizeof pair)) {
      index++;
    }
    if (index == header.code_pairs) std::copy_n(pair, 2, header.codes[header.code_pairs++]);
    header.component[c].code_pair = index;
  }
}

// How many low bits of each coefficient the scans so far have left unsent.
class Progress {
 public:
  Progress() { std::memset(unsent_, kAll, sizeof unsent_); }

  // False if the scan does not follow from those before it.
  bool Add(const Scan &scan) {
    const int expected = scan.refines ? scan.shift + 1 : kAll;
    for (int i = 0; i < scan.members; i++) {
      uint8_t *const unsent = unsent_[scan.member[i].component];
      if (scan.first > 0 && unsent[0] == kAll) return false;
      for (int k = scan.first; k <= scan.last; k++) {
        if (unsent[k] != expected) return false;
        unsent[k] = scan.shift;
      }
    }
    return true;
  }

  // libjpeg estimates the first nine AC coefficients from neighbouring blocks if they lack any
  // bit, and its releases differ in how. It takes all other unsent bits as zeros, and so do we.
  bool IsSmoothed(int component) const {
    const uint8_t *const unsent = unsent_[component];
    return std::any_of(unsent + 1, unsent + 10, [](int bits) { return bits != 0; });
  }

 private:
  static constexpr int kAll = 16;
  uint8_t unsent_[3][64];
};

const char *SurveyScans(Parser &parser, Scan &scan, Header &header) {
  Progress progress;
  do {
    // libjpeg only warns of this, so other decoders can make something of the file.
    if (!progress.Add(scan)) return "its scans are out of order";
    header.scans++;
    for (int i = 0; i < scan.members; i++) {
      header.component[scan.member[i].component].passes += scan.last > 0;
    }
  } while (!parser.Next(scan));
  header.breaks_off = !parser.is_at_end_marker();
  for (int c = 0; c < header.components && !header.breaks_off; c++) {
    if (progress.IsSmoothed(c)) return "its scans stop before its lowest frequencies are complete";
  }
  return nullptr;
}

}  // namespace

const char *ReadHeader(File file, Header &header) {
  header = {};
  if (!IsJpeg(file)) return "it is not a JPEG file";
  if (file.size > kMaxFileBytes) return "it is larger than 128 MiB";
  Parser parser(file, header);
  Scan scan;
  if (const char *reason = parser.Next(scan)) return reason;
  header.is_ycbcr = parser.IsYcbcr();
  header.scan_offset = scan.bits.data - file.data;
  header.scan_bytes = scan.bits.size;
  header.has_passes = parser.is_progressive() || scan.members < header.components;
  if (!header.has_passes) return TakeOnlyScan(scan, header), nullptr;
  const char *const reason = SurveyScans(parser, scan, header);
  // Counting exactly takes another search of the file, which most can be spared.
  const int64_t most_blocks = int64_t{3} * header.mcus_across * header.most_across *
                              header.mcus_down * header.most_down * header.scans;
  const bool is_modest =
      !header.breaks_off && header.scans <= kMaxScans && most_blocks <= kMaxBlocks;
  return reason || is_modest ? reason : ReasonToRefuse(file);
}

Header BlankHeader() {
  Header h{};
  h.width = h.height = h.components = h.code_pairs = 1;
  h.mcus_across = h.mcus_down = h.blocks_in_mcu = h.mcus_in_segment = h.segments = 1;
  h.most_across = h.most_down = h.component[0].across = h.component[0].down = 1;
  return h;
}

}  // namespace daliforge_ops::jpeg
