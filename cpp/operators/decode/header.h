// What the markers of a JPEG file say about it.
#pragma once

#include <daliforge/portable.h>

#include <string_view>

namespace daliforge_ops::jpeg {

using File = daliforge::Span<const uint8_t>;

inline File FileOf(std::string_view bytes) {
  return {reinterpret_cast<const uint8_t *>(bytes.data()), int64_t(bytes.size())};
}

// Positions in a scan are counted in bits, and take 30 of an integer's.
constexpr int64_t kMaxFileBytes = int64_t{1} << 27;

// Where Pillow refuses an image as a decompression bomb.
constexpr int64_t kDefaultMaxPixels = 178956970;

// Encoders write about ten scans, and libjpeg's tools at most a hundred.
constexpr int kMaxScans = 256;
// The blocks of all scans together. libjpeg's usual scans of the largest image have 59 million.
constexpr int64_t kMaxBlocks = int64_t{1} << 26;

// A Huffman table as a file holds it.
struct Code {
  uint8_t counts[16];  // of the codes of each length
  uint8_t symbols[256];
};

struct Component {
  int across, down;         // its blocks in an MCU
  int code_pair;            // in a file of one scan
  int passes;               // in a file of several: the scans that have its AC coefficients
  uint16_t quantizers[64];  // in zig-zag order
};

// All that a header says, but for its Huffman tables.
struct Structure {
  int width, height, components;
  bool is_ycbcr;
  bool has_passes;  // It is progressive, or its components are in separate scans.
  bool breaks_off;  // Such a file is cut short or corrupt after its `scans`.
  int scans;        // that can be decoded
  int scan_offset;  // where the first one's bits start
  int scan_bytes;   // from there to the file's end
  int mcus_across, mcus_down;
  int most_across, most_down;  // the largest sampling factors
  Component component[3];

  // The rest is for a file of one scan.
  int blocks_in_mcu;
  int mcus_in_segment;  // the restart interval, or all of them
  int segments;
  int code_pairs;
};

struct Header : Structure {
  Code codes[3][2];  // the distinct pairs of a DC and an AC table
};

// Returns null, or why the decoder does not take the file, as a sentence that starts with "it".
// Even then it sets the size, if it came as far as a frame of any kind.
const char *ReadHeader(File file, Header &header);

// That of one gray pixel, which needs no scan.
Header BlankHeader();

// Returns null, or why the file is a JPEG that no decoder should be given. A few bytes can make a
// scan that passes over the whole image, so a small file could keep one busy for minutes.
const char *ReasonToRefuse(File file);

}  // namespace daliforge_ops::jpeg
