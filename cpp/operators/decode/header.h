// Reads a JPEG file's markers on the host: the header, and the framing of its scan.
#pragma once

#include <daliforge/portable.h>

#include <vector>

namespace daliforge_ops::jpeg {

using File = daliforge::Span<const uint8_t>;

inline int BigEndian16(const uint8_t *bytes) { return bytes[0] << 8 | bytes[1]; }

// Positions in a scan are counted in bits, in 32-bit integers.
constexpr int64_t kMaxFileBytes = int64_t{1} << 27;

// Where Pillow refuses an image as a decompression bomb.
constexpr int64_t kDefaultMaxPixels = 178956970;

// A Huffman table as a file holds it.
struct Code {
  uint8_t counts[16];  // of the codes of each length
  uint8_t symbols[256];
};

struct Component {
  int across, down;  // its blocks in an MCU
  int code_pair;
  uint16_t quantizers[64];  // in zig-zag order
};

struct Header {
  int width, height, components;
  bool is_ycbcr;
  int mcus_across, mcus_down, blocks_in_mcu;
  int most_across, most_down;  // the largest sampling factors
  int mcus_in_segment;         // the restart interval, or all of them
  int segments;
  int scan_offset;
  Component component[3];
  int code_pairs;
  Code codes[3][2];  // the distinct pairs of a DC and an AC table
};

// Returns null, or why the decoder does not take the file, as a sentence that starts with "it".
// Even then it sets the size, if it came as far as a frame of any kind.
const char *ReadHeader(File file, Header &header);

// That of one gray pixel, which needs no scan.
Header BlankHeader();

// Zeros that follow an unstuffed scan. A block that starts at its last bit stays within them.
constexpr int kScanPadding = 288;

// The room that Unstuff needs.
inline int64_t UnstuffedRoom(int64_t scan_bytes) {
  return daliforge::RoundUp<int64_t>(scan_bytes + kScanPadding, 16);
}

// Unstuffed bytes at a multiple of four, in host or device memory, and their Framing.
struct Scan {
  const uint8_t *bytes;
  daliforge::Span<const uint32_t> bounds;
  bool complete;
};

struct Framing {
  // The bit at which each restart segment starts, and then the end of the last.
  std::vector<uint32_t> bounds;
  // False if the file is cut short, or its restart markers are out of order.
  bool complete;

  Scan ScanAt(const uint8_t *bytes) const {
    return {bytes, {bounds.data(), int64_t(bounds.size())}, complete};
  }
};

// Copies the scan to `target` without its stuffed bytes and restart markers. The target may be
// the file's own first byte.
Framing Unstuff(File file, const Header &header, uint8_t *target);

}  // namespace daliforge_ops::jpeg
