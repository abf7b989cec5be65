// What a file's header tells, for each format that DALI decodes, before any pixel takes memory.
#pragma once

#include <cstdint>
#include <string_view>

namespace daliforge_ops {

// A file's bytes, which read as zeros beyond its end.
struct FileBytes : std::string_view {
  const uint8_t *bytes() const { return reinterpret_cast<const uint8_t *>(data()); }

  bool Has(size_t at, std::string_view text) const {
    return at <= size() && substr(at, text.size()) == text;
  }

  uint64_t Number(uint64_t at, int bytes, bool big_endian) const {
    uint64_t value = 0;
    for (int i = 0; i < bytes; i++) {
      const uint64_t from = at + (big_endian ? i : bytes - 1 - i);
      value = value << 8 | (from < size() ? static_cast<uint8_t>((*this)[from]) : 0);
    }
    return value;
  }

  int64_t Big(size_t at, int bytes) const { return Number(at, bytes, true); }
  int64_t Little(size_t at, int bytes) const { return Number(at, bytes, false); }
};

enum class FileFormat { kOther, kJpeg, kPng, kWebp, kBmp, kPnm };

struct ImageHeader {
  int64_t height = 0, width = 0;  // Zero if the format is not known.
  bool cut = false;               // Its end is missing. Some formats do not show that.
  // Whether the loaders' decoders take this kind. DALI converts CMYK, 16-bit and animated images
  // in its own way, so they are left to Pillow.
  bool plain = false;
  FileFormat format = FileFormat::kOther;
  bool progressive = false;  // of a JPEG file
  size_t pixels_at = 0;      // in a PNM file, or a JPEG file's first scan

  double pixels() const { return 1.0 * height * width; }
};

ImageHeader ReadImageHeader(std::string_view file);

}  // namespace daliforge_ops
