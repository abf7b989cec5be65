// Reads a file's frame and tables, and describes its scans one after another.
#pragma once

#include "decode/markers.h"

namespace daliforge_ops::jpeg {

constexpr int kMaxBlocksInMcu = 10;

struct Scan {
  struct Member {
    int component;
    int across, down;  // its blocks in an MCU of this scan
    Code codes[2];     // DC and AC, as far as the scan uses them
  };

  File bits;  // up to the end of the file
  int members;
  Member member[3];
  int first, last;  // its band of the zig-zag
  int shift;        // the low bits that it leaves to later scans
  bool refines;     // It adds one bit to the coefficients of earlier scans.
  int mcus_across, blocks_in_mcu, mcus_in_segment, segments;
};

class Parser {
 public:
  // The file must start like a JPEG, and the header must be zeros.
  Parser(File file, Header &header) : markers_(file), header_(header) {}

  // Reads on to the next scan. Returns null, or why there is none.
  const char *Next(Scan &scan);

  // Saves searching a scan's bits again for the marker that follows them.
  void SkipTo(const uint8_t *marker) { markers_.SkipTo(marker); }

  bool is_progressive() const { return is_progressive_; }
  bool is_at_end_marker() const { return marker_ == kEndOfImage; }
  bool IsYcbcr() const;

 private:
  // Each takes the body of one marker, and returns null or a reason.
  const char *Read(File body);
  const char *ReadFrame(File body);
  const char *ReadCodes(File body);
  const char *ReadQuantizers(File body);
  const char *ReadScan(File body, Scan &scan);

  bool ReadBand(const uint8_t *bytes, Scan &scan) const;
  void CountMcus(Scan &scan) const;
  bool ChooseQuantizers(int component);
  bool ChooseCode(bool is_ac, int id, Code &code) const;

  Markers markers_;
  Header &header_;
  int marker_ = kStartOfImage;
  const uint8_t *codes_[2][4] = {}, *quantizers_[4] = {};
  int code_bytes_[2][4] = {};
  uint8_t ids_[3] = {}, quantizer_ids_[3] = {};
  int restart_interval_ = 0, adobe_transform_ = -1;
  bool jfif_ = false, is_progressive_ = false, has_quantizers_[3] = {};
};

}  // namespace daliforge_ops::jpeg
