#include "decode/parser.h"

#include <algorithm>
#include <utility>

#include "decode/standard_codes.h"

namespace daliforge_ops::jpeg {

using daliforge::DivideUp, daliforge::Max;

constexpr char kMalformed[] = "its header is malformed";

// No code may be all ones, and a DC symbol is the size of a difference.
static bool IsValid(const Code &code, bool is_ac) {
  int next = 0, symbols = 0;
  for (int length = 1; length <= 16; length++) {
    next = 2 * next + code.counts[length - 1];
    symbols += code.counts[length - 1];
    if (next >= 1 << length) return false;
  }
  return is_ac || std::all_of(code.symbols, code.symbols + symbols, [](int s) { return s < 16; });
}

const char *Parser::Next(Scan &scan) {
  for (File body; (marker_ = markers_.Next(body)) != kEndOfFile;) {
    if (body.size < 0) return kMalformed;
    if (marker_ == kStartOfScan) return ReadScan(body, scan);
    if (const char *reason = Read(body)) return reason;
  }
  return "it ends within its header";
}

bool Parser::IsYcbcr() const {
  const bool named_rgb = !std::memcmp(ids_, "RGB", 3);
  const bool rgb = !jfif_ && (adobe_transform_ < 0 ? named_rgb : adobe_transform_ == 0);
  return header_.components == 3 && !rgb;
}

const char *Parser::Read(File body) {
  if (marker_ == kHuffmanTables) return ReadCodes(body);
  if (marker_ >= kBaseline && marker_ <= kLastFrameKind) return ReadFrame(body);
  if (marker_ == kQuantizationTables) return ReadQuantizers(body);
  if (marker_ == kRestartInterval && body.size == 2) {
    restart_interval_ = BigEndian16(body.data);
    return nullptr;
  }
  if (marker_ == kJfif && body.size >= 14 && !std::memcmp(body.data, "JFIF", 5)) jfif_ = true;
  if (marker_ == kAdobe && body.size >= 12 && !std::memcmp(body.data, "Adobe", 5)) {
    adobe_transform_ = body[11];
  }
  return IsMetadata(marker_) ? nullptr : kMalformed;
}

const char *Parser::ReadFrame(File body) {
  Header &h = header_;
  const bool is_frame = !h.components && body.size >= 6 && body.size == 6 + 3 * body[5];
  if (is_frame) {
    h.height = BigEndian16(&body[1]);
    h.width = BigEndian16(&body[3]);
  }
  if (marker_ > kProgressive) return "it is a lossless, hierarchical or arithmetic-coded JPEG";
  if (!is_frame) return kMalformed;
  if (body[0] != 8) return "it does not have 8 bits a sample";
  if (body[5] == 4) return "it is a CMYK JPEG";
  if (body[5] != 1 && body[5] != 3) return "it has neither one nor three components";
  if (!h.height || !h.width) return "its header gives no size";
  is_progressive_ = marker_ == kProgressive;
  h.components = body[5];
  for (int c = 0; c < h.components; c++) {
    const uint8_t *entry = &body[6 + 3 * c];
    const int across = entry[1] >> 4, down = entry[1] & 15;
    if (across < 1 || across > 4 || down < 1 || down > 4 || entry[2] > 3) return kMalformed;
    ids_[c] = entry[0];
    quantizer_ids_[c] = entry[2];
    // A scan of one component has one block in an MCU, whatever the frame says.
    Component &component = h.component[c];
    component.across = h.components == 1 ? 1 : across;
    component.down = h.components == 1 ? 1 : down;
    h.most_across = Max(h.most_across, component.across);
    h.most_down = Max(h.most_down, component.down);
  }
  for (int c = 0; c < h.components; c++) {
    if (h.most_across % h.component[c].across || h.most_down % h.component[c].down) {
      return "its sampling factors are not whole multiples of each other";
    }
  }
  h.mcus_across = DivideUp(h.width, 8 * h.most_across);
  h.mcus_down = DivideUp(h.height, 8 * h.most_down);
  return nullptr;
}

const char *Parser::ReadCodes(File body) {
  for (const uint8_t *at = body.begin(); at < body.end();) {
    const int is_ac = *at >> 4, id = *at & 15;
    if (body.end() - at < 17 || is_ac > 1 || id > 3) return kMalformed;
    int symbols = 0;
    for (int length = 1; length <= 16; length++) symbols += at[length];
    if (symbols > 256 || body.end() - at < 17 + symbols) return kMalformed;
    codes_[is_ac][id] = at + 1;
    code_bytes_[is_ac][id] = 16 + symbols;
    at += 17 + symbols;
  }
  return nullptr;
}

const char *Parser::ReadQuantizers(File body) {
  for (const uint8_t *at = body.begin(); at < body.end();) {
    const int is_wide = *at >> 4, id = *at & 15, bytes = is_wide ? 129 : 65;
    if (is_wide > 1 || id > 3 || body.end() - at < bytes) return kMalformed;
    quantizers_[id] = at;
    at += bytes;
  }
  return nullptr;
}

const char *Parser::ReadScan(File body, Scan &scan) {
  if (!header_.components || body.size < 6 || body.size != 4 + 2 * body[0]) return kMalformed;
  scan.bits = markers_.rest();
  scan.members = body[0];
  if (scan.members > header_.components || !ReadBand(body.end() - 3, scan)) return kMalformed;
  for (int i = 0, c = 0; i < scan.members; i++, c++) {
    while (c < header_.components && ids_[c] != body[1 + 2 * i]) c++;
    if (c == header_.components) return "its scan and its frame list different components";
    if (!ChooseQuantizers(c)) return "it lacks a quantization table";
    Scan::Member &member = scan.member[i] = {};
    member.component = c;
    const int ids = body[2 + 2 * i];
    if ((scan.first == 0 && !scan.refines && !ChooseCode(false, ids >> 4, member.codes[0])) ||
        (scan.last > 0 && !ChooseCode(true, ids & 15, member.codes[1]))) {
      return "it lacks a valid Huffman table";
    }
  }
  CountMcus(scan);
  return scan.blocks_in_mcu > kMaxBlocksInMcu ? kMalformed : nullptr;
}

// Like libjpeg, it ignores what a sequential file says here.
bool Parser::ReadBand(const uint8_t *bytes, Scan &scan) const {
  const int earlier_shift = is_progressive_ ? bytes[2] >> 4 : 0;
  scan.first = is_progressive_ ? bytes[0] : 0;
  scan.last = is_progressive_ ? bytes[1] : 63;
  scan.shift = is_progressive_ ? bytes[2] & 15 : 0;
  scan.refines = earlier_shift != 0;
  if (!is_progressive_) return true;
  if (scan.shift > 13 || (scan.refines && scan.shift != earlier_shift - 1)) return false;
  if (scan.first == 0) return scan.last == 0;
  return scan.first <= scan.last && scan.last < 64 && scan.members == 1;
}

// In a scan of one component an MCU is one block, and there are none beyond the image.
void Parser::CountMcus(Scan &scan) const {
  const Header &h = header_;
  const bool alone = scan.members == 1;
  scan.blocks_in_mcu = 0;
  for (int i = 0; i < scan.members; i++) {
    Scan::Member &member = scan.member[i];
    member.across = alone ? 1 : h.component[member.component].across;
    member.down = alone ? 1 : h.component[member.component].down;
    scan.blocks_in_mcu += member.across * member.down;
  }
  const Component &first = h.component[scan.member[0].component];
  scan.mcus_across = alone ? DivideUp(h.width * first.across, 8 * h.most_across) : h.mcus_across;
  const int mcus_down = alone ? DivideUp(h.height * first.down, 8 * h.most_down) : h.mcus_down;
  const int mcus = scan.mcus_across * mcus_down;
  scan.mcus_in_segment = restart_interval_ ? restart_interval_ : mcus;
  scan.segments = DivideUp(mcus, scan.mcus_in_segment);
}

// A component keeps the table that its first scan found.
bool Parser::ChooseQuantizers(int c) {
  if (std::exchange(has_quantizers_[c], true)) return true;
  const uint8_t *table = quantizers_[quantizer_ids_[c]];
  if (!table) return false;
  uint16_t *chosen = header_.component[c].quantizers;
  if (*table >> 4) {
    for (int k = 0; k < 64; k++) chosen[k] = BigEndian16(table + 1 + 2 * k);
  } else {
    std::copy_n(table + 1, 64, chosen);
  }
  return true;
}

bool Parser::ChooseCode(bool is_ac, int id, Code &code) const {
  if (id < 4 && codes_[is_ac][id]) {
    std::memcpy(&code, codes_[is_ac][id], code_bytes_[is_ac][id]);
  } else if (id < 2 && !is_progressive_) {  // libjpeg has no defaults for a progressive file.
    code = kStandardCodes[is_ac][id];
  } else {
    return false;
  }
  return IsValid(code, is_ac);
}

}  // namespace daliforge_ops::jpeg
