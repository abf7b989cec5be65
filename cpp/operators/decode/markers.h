// Steps from one marker of a JPEG file to the next.
#pragma once

#include <cstring>

#include "decode/header.h"

namespace daliforge_ops::jpeg {

enum Marker {
  kEndOfFile = 0,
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

inline int BigEndian16(const uint8_t *bytes) { return bytes[0] << 8 | bytes[1]; }
inline bool IsRestart(int marker) { return marker >= kFirstRestart && marker <= kLastRestart; }
inline bool IsMetadata(int marker) {
  return (marker >= kJfif && marker <= kLastApplication) || marker == kComment;
}
inline bool IsJpeg(File file) {
  return file.size >= 3 && file[0] == 0xFF && file[1] == kStartOfImage && file[2] == 0xFF;
}

class Markers {
 public:
  explicit Markers(File file) : at_(file.data + 2), end_(file.end()) {}

  // Like libjpeg, it passes over stray bytes, which takes it over the bits of a scan too. The body
  // has a negative size if the marker's length is impossible.
  int Next(File &body) {
    while (end_ - at_ >= 2) {
      at_ = static_cast<const uint8_t *>(std::memchr(at_, 0xFF, end_ - at_ - 1));
      if (!at_) break;
      const int marker = *++at_;
      if (marker == 0xFF || marker == 0 || IsRestart(marker)) continue;
      body = {++at_, 0};
      if (marker < kBaseline || marker == kStartOfImage || marker == kEndOfImage) return marker;
      if (end_ - at_ < 2 || end_ - at_ < BigEndian16(at_)) break;
      body = {at_ + 2, BigEndian16(at_) - 2};
      at_ = body.data + daliforge::Max<int64_t>(body.size, 0);
      return marker;
    }
    at_ = end_;
    return kEndOfFile;
  }

  void SkipTo(const uint8_t *at) { at_ = at; }
  File rest() const { return {at_, end_ - at_}; }

 private:
  const uint8_t *at_, *end_;
};

}  // namespace daliforge_ops::jpeg
