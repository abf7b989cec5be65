#include "decode/header.h"

#include <algorithm>
#include <cstring>

#include "decode/standard_codes.h"

namespace daliforge_ops::jpeg {
namespace {

using daliforge::DivideUp, daliforge::Max;

enum Marker {
  kBaseline = 0xC0,
  kExtended = 0xC1,
  kProgressive = 0xC2,
  kHuffmanTables = 0xC4,
  kLastFrameKind = 0xCF,
  kFirstRestart = 0xD0,
  kLastRestart = 0xD7,
  kStartOfImage = 0xD8,
  kEndOfImage = 0xD9,
  kStartOfScan = 0xDA,
  kQuantizationTables = 0xDB,
  kRestartInterval = 0xDD,
  kJfif = 0xE0,
  kAdobe = 0xEE,
  kLastApplication = 0xEF,
  kComment = 0xFE,
};

constexpr int kMaxBlocksInMcu = 10;
constexpr char kMalformed[] = "its header is malformed";

bool IsRestart(int marker) { return marker >= kFirstRestart && marker <= kLastRestart; }
bool IsMetadata(int marker) {
  return (marker >= kJfif && marker <= kLastApplication) || marker == kComment;
}

// No code may be all ones, and a DC symbol is the size of a difference.
bool IsValid(const Code &code, bool is_ac) {
  int next = 0, symbols = 0;
  for (int length = 1; length <= 16; length++) {
    next = 2 * next + code.counts[length - 1];
    symbols += code.counts[length - 1];
    if (next >= 1 << length) return false;
  }
  return is_ac || std::all_of(code.symbols, code.symbols + symbols, [](int s) { return s < 16; });
}

// Each function takes the body of one marker, and returns null or a reason.
class Parser {
 public:
  explicit Parser(Header &header) : header_(header) {}

  const char *Read(int marker, File body) {
    if (marker == kHuffmanTables) return ReadCodes(body);
    if (marker >= kBaseline && marker <= kLastFrameKind) return ReadFrame(marker, body);
    if (marker == kQuantizationTables) return ReadQuantizers(body);
    if (marker == kStartOfScan) return ReadScan(body);
    if (marker == kRestartInterval && body.size == 2) {
      restart_interval_ = BigEndian16(body.data);
      return nullptr;
    }
    if (marker == kJfif && body.size >= 14 && !std::memcmp(body.data, "JFIF", 5)) jfif_ = true;
    if (marker == kAdobe && body.size >= 12 && !std::memcmp(body.data, "Adobe", 5)) {
      adobe_transform_ = body[11];
    }
    return IsMetadata(marker) ? nullptr : kMalformed;
  }

 private:
  const char *ReadFrame(int kind, File body) {
    Header &h = header_;
    const bool is_frame = !h.components && body.size >= 6 && body.size == 6 + 3 * body[5];
    if (is_frame) {
      h.height = BigEndian16(&body[1]);
      h.width = BigEndian16(&body[3]);
    }
    if (kind == kProgressive) return "it is a progressive JPEG";
    if (kind > kExtended) return "it is a lossless, hierarchical or arithmetic-coded JPEG";
    if (!is_frame) return kMalformed;
    if (body[0] != 8) return "it does not have 8 bits a sample";
    if (body[5] == 4) return "it is a CMYK JPEG";
    if (body[5] != 1 && body[5] != 3) return "it has neither one nor three components";
    if (!h.height || !h.width) return "its header gives no size";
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
      h.blocks_in_mcu += component.across * component.down;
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

  const char *ReadCodes(File body) {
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

  const char *ReadQuantizers(File body) {
    for (const uint8_t *at = body.begin(); at < body.end();) {
      const int is_wide = *at >> 4, id = *at & 15, bytes = is_wide ? 129 : 65;
      if (is_wide > 1 || id > 3 || body.end() - at < bytes) return kMalformed;
      quantizers_[id] = at;
      at += bytes;
    }
    return nullptr;
  }

  const char *ReadScan(File body) {
    Header &h = header_;
    if (!h.components || body.size < 1 || body.size != 4 + 2 * body[0]) return kMalformed;
    if (body[0] != h.components) return "its components are in separate scans";
    if (h.blocks_in_mcu > kMaxBlocksInMcu) return kMalformed;
    for (int c = 0; c < h.components; c++) {
      if (body[1 + 2 * c] != ids_[c]) return "its scan and its frame list different components";
      if (!ChooseQuantizers(c)) return "it lacks a quantization table";
      if (!ChooseCodes(c, body[2 + 2 * c])) return "it lacks a valid Huffman table";
    }
    const bool named_rgb = !std::memcmp(ids_, "RGB", 3);
    const bool rgb = !jfif_ && (adobe_transform_ < 0 ? named_rgb : adobe_transform_ == 0);
    h.is_ycbcr = h.components == 3 && !rgb;
    const int mcus = h.mcus_across * h.mcus_down;
    h.mcus_in_segment = restart_interval_ ? restart_interval_ : mcus;
    h.segments = DivideUp(mcus, h.mcus_in_segment);
    return nullptr;
  }

  bool ChooseQuantizers(int c) {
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

  bool ChooseCodes(int c, int selectors) {
    Code pair[2] = {};
    for (const int is_ac : {0, 1}) {
      const int id = is_ac ? selectors & 15 : selectors >> 4;
      if (id < 4 && codes_[is_ac][id]) {
        std::memcpy(&pair[is_ac], codes_[is_ac][id], code_bytes_[is_ac][id]);
      } else if (id < 2) {
        pair[is_ac] = kStandardCodes[is_ac][id];
      } else {
        return false;
      }
      if (!IsValid(pair[is_ac], is_ac)) return false;
    }
    int index = 0;
    while (index < header_.code_pairs && std::memcmp(header_.codes[index], pair, sizeof pair)) {
      index++;
    }
    if (index == header_.code_pairs) std::copy_n(pair, 2, header_.codes[header_.code_pairs++]);
    header_.component[c].code_pair = index;
    return true;
  }

  Header &header_;
  const uint8_t *codes_[2][4] = {}, *quantizers_[4] = {};
  int code_bytes_[2][4] = {};
  uint8_t ids_[3] = {}, quantizer_ids_[3] = {};
  int restart_interval_ = 0, adobe_transform_ = -1;
  bool jfif_ = false;
};

}  // namespace

const char *ReadHeader(File file, Header &header) {
  header = {};
  if (file.size < 3 || file[0] != 0xFF || file[1] != kStartOfImage || file[2] != 0xFF) {
    return "it is not a JPEG file";
  }
  if (file.size > kMaxFileBytes) return "it is larger than 128 MiB";
  Parser parser(header);
  for (int64_t at = 2; at + 4 <= file.size;) {
    const int marker = file[at + 1];
    // Like libjpeg, pass over stray bytes between markers.
    if (file[at] != 0xFF || marker == 0xFF || marker == 0 || IsRestart(marker)) {
      at++;
      continue;
    }
    const int length = BigEndian16(&file[at + 2]);
    if (length < 2) return kMalformed;
    if (at + 2 + length > file.size) break;
    if (const char *reason = parser.Read(marker, {file.data + at + 4, length - 2})) return reason;
    at += 2 + length;
    if (marker == kStartOfScan) {
      header.scan_offset = at;
      return nullptr;
    }
  }
  return "it ends within its header";
}

Header BlankHeader() {
  Header h{};
  h.width = h.height = h.components = h.code_pairs = 1;
  h.mcus_across = h.mcus_down = h.blocks_in_mcu = h.mcus_in_segment = h.segments = 1;
  h.most_across = h.most_down = h.component[0].across = h.component[0].down = 1;
  return h;
}

Framing Unstuff(File file, const Header &header, uint8_t *target) {
  Framing framing{{0}, false};
  const uint8_t *at = file.data + header.scan_offset, *const end = file.end();
  uint32_t size = 0;
  while (at < end) {
    const auto *found = static_cast<const uint8_t *>(std::memchr(at, 0xFF, end - at));
    const size_t plain = (found ? found : end) - at;
    std::memmove(target + size, at, plain);
    size += plain;
    for (at += plain; at < end && *at == 0xFF;) at++;
    if (at == end) break;
    const int marker = *at++, segments = framing.bounds.size();
    if (marker == 0) {
      target[size++] = 0xFF;
    } else if (segments < header.segments) {
      const bool is_empty = 8 * size == framing.bounds.back();
      if (marker != kFirstRestart + (segments - 1) % 8 || is_empty) break;
      framing.bounds.push_back(8 * size);
    } else {
      const bool may_precede_end = IsRestart(marker) || IsMetadata(marker);
      framing.complete =
          marker == kEndOfImage || (may_precede_end && memmem(at, end - at, "\xFF\xD9", 2));
      break;
    }
  }
  if (8 * size == framing.bounds.back()) {
    framing.complete = false;
  } else {
    framing.bounds.push_back(8 * size);
  }
  std::memset(target + size, 0, kScanPadding);
  return framing;
}

}  // namespace daliforge_ops::jpeg
