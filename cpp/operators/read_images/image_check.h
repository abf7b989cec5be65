// Tells, without decoding, whether DALI can be trusted to decode a file as Pillow does.
//
// DALI's decoders fail a whole batch on one bad file, pad a truncated JPEG silently, and convert
// CMYK, 16-bit and animated images in their own way. The loaders give those to Pillow instead.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "decode/header.h"

namespace daliforge_ops::image_check {

using namespace std::string_view_literals;

inline unsigned Byte(std::string_view file, size_t at) { return static_cast<uint8_t>(file[at]); }

inline bool Has(std::string_view file, size_t at, std::string_view text) {
  return file.size() >= at + text.size() && file.substr(at, text.size()) == text;
}

inline size_t LittleEndian32(std::string_view file, size_t at) {
  return Byte(file, at) | Byte(file, at + 1) << 8 | Byte(file, at + 2) << 16 |
         Byte(file, at + 3) << 24;
}

// An 8-bit gray or three-channel Huffman JPEG of a size that Pillow accepts, whose scan is followed
// by an end marker.
inline bool IsPlainJpeg(std::string_view file) {
  constexpr unsigned kBaseline = 0xC0, kProgressive = 0xC2, kStartOfScan = 0xDA, kFill = 0xFF;
  const auto *bytes = reinterpret_cast<const uint8_t *>(file.data());
  bool plain_frame = false;
  size_t at = 2;
  while (at + 10 <= file.size() && Byte(file, at) == 0xFF) {
    const unsigned marker = Byte(file, at + 1);
    if (marker == kStartOfScan) {
      // An EXIF thumbnail has an end marker too, but before the scan.
      const size_t end = file.rfind("\xFF\xD9"sv);
      return plain_frame && end != file.npos && end > at;
    }
    if (marker >= kBaseline && marker <= kProgressive) {
      const unsigned bits = Byte(file, at + 4), channels = Byte(file, at + 9);
      const int64_t height = jpeg::BigEndian16(bytes + at + 5);
      const int64_t pixels = height * jpeg::BigEndian16(bytes + at + 7);
      plain_frame =
          bits == 8 && (channels == 1 || channels == 3) && pixels <= jpeg::kDefaultMaxPixels;
    }
    at += marker == kFill ? 1 : 2 + jpeg::BigEndian16(bytes + at + 2);
  }
  return false;
}

inline bool IsPlainPng(std::string_view file) {
  constexpr size_t kBitDepth = 24;
  const bool animated = file.substr(0, file.find("IDAT"sv)).find("acTL"sv) != file.npos;
  return !animated && file.size() > kBitDepth && Byte(file, kBitDepth) <= 8 &&
         file.rfind("IEND"sv) != file.npos;
}

// Whole bytes for each channel or index, with no compression and no masks.
inline bool IsPlainBmp(std::string_view file) {
  constexpr size_t kHeaderSize = 14, kBits = 28, kCompression = 30;
  return file.size() >= 54 && LittleEndian32(file, 2) <= file.size() &&
         LittleEndian32(file, kHeaderSize) >= 40 && LittleEndian32(file, kCompression) == 0 &&
         (Byte(file, kBits) == 8 || Byte(file, kBits) == 24);
}

// Its fourth word is the highest level. Pillow scales any other than 255, in its own way.
inline bool IsPlainPnm(std::string_view file) {
  constexpr auto kSpace = " \t\r\n"sv;
  size_t at = 0;
  for (int i = 0; i < 3; i++) at = file.find_first_not_of(kSpace, file.find_first_of(kSpace, at));
  return at != file.npos && file.substr(0, at).find('#') == file.npos &&
         file.substr(at, file.find_first_of(kSpace, at) - at) == "255"sv;
}

inline bool IsPlain(std::string_view file) {
  if (Has(file, 0, "\xFF\xD8"sv)) return IsPlainJpeg(file);
  if (Has(file, 0, "\x89PNG\r\n\x1A\n"sv)) return IsPlainPng(file);
  if (Has(file, 0, "RIFF"sv) && Has(file, 8, "WEBP"sv)) {
    return LittleEndian32(file, 4) + 8 <= file.size();
  }
  if (Has(file, 0, "BM"sv)) return IsPlainBmp(file);
  return (Has(file, 0, "P5"sv) || Has(file, 0, "P6"sv)) && IsPlainPnm(file);
}

}  // namespace daliforge_ops::image_check
