#include "common/image_header.h"

#include <algorithm>
#include <cstdlib>

namespace daliforge_ops {
namespace {

using namespace std::string_view_literals;

// Plain ones are 8-bit gray or three-channel files with Huffman coding.
ImageHeader OfJpeg(FileBytes file) {
  constexpr int kBaseline = 0xC0, kProgressive = 0xC2, kLastFrame = 0xCF, kStartOfScan = 0xDA;
  ImageHeader header;
  bool tidy = true;
  size_t at = 2;
  while (at < file.size() && file.Big(at, 2) != (0xFF00 | kStartOfScan)) {
    const int marker = file.Big(at + 1, 1);
    if (file.Big(at, 1) != 0xFF || marker < kBaseline || marker == 0xFF ||
        (marker >= 0xD0 && marker < kStartOfScan)) {  // libjpeg passes over such bytes.
      tidy &= file.Big(at++, 2) == 0xFFFF;
      continue;
    }
    if (marker <= kLastFrame && (marker == kBaseline || marker % 4)) {
      const int bits = file.Big(at + 4, 1), channels = file.Big(at + 9, 1);
      header.height = std::max(header.height, file.Big(at + 5, 2));
      header.width = std::max(header.width, file.Big(at + 7, 2));
      header.progressive = marker == kProgressive;
      header.plain = marker <= kProgressive && bits == 8 && (channels == 1 || channels == 3);
    }
    at += 2 + file.Big(at + 2, 2);
  }
  const size_t end = file.rfind("\xFF\xD9"sv);  // An EXIF thumbnail has one too, before the scan.
  header.cut = end == file.npos || end < at;
  header.plain &= tidy;
  header.pixels_at = at;
  return header;
}

ImageHeader OfPng(FileBytes file) {
  if (!file.Has(12, "IHDR"sv)) return {};
  const bool animated = file.substr(0, file.find("IDAT"sv)).find("acTL"sv) != file.npos;
  return {file.Big(20, 4), file.Big(16, 4), file.rfind("IEND"sv) == file.npos,
          !animated && file.Big(24, 1) <= 8};
}

ImageHeader OfWebp(FileBytes file) {
  const bool cut = file.Little(4, 4) + 8 > int64_t(file.size());
  if (file.Has(12, "VP8X"sv)) return {file.Little(27, 3) + 1, file.Little(24, 3) + 1, cut, true};
  if (file.Has(12, "VP8L"sv)) {
    const int64_t sides = file.Little(21, 4);
    return {(sides >> 14 & 0x3FFF) + 1, (sides & 0x3FFF) + 1, cut, true};
  }
  return {file.Little(28, 2) & 0x3FFF, file.Little(26, 2) & 0x3FFF, cut, true};
}

// Plain ones have whole bytes for each channel or index, no compression and no masks.
ImageHeader OfBmp(FileBytes file) {
  if (file.Little(14, 4) < 16) return {file.Little(20, 2), file.Little(18, 2)};
  const auto side = [&](size_t at) { return std::abs(int64_t{int32_t(file.Little(at, 4))}); };
  const int bits = file.Little(28, 2);
  const bool packed = file.Little(14, 4) >= 40 && file.Little(30, 4) == 0;
  const double end = file.Little(10, 4) + 1.0 * side(22) * (side(18) * bits / 8);
  return {side(22), side(18), packed && end > file.size(), packed && (bits == 8 || bits == 24)};
}

// Plain ones are binary, and their highest level is 255. Pillow scales any other in its own way.
ImageHeader OfPnm(FileBytes file) {
  size_t at = 2;
  const auto next = [&] {
    while (at < file.size() && (file[at] < '0' || file[at] > '9')) {
      at = file[at] == '#' ? std::min(file.find_first_of("\r\n"sv, at), file.size()) : at + 1;
    }
    int64_t value = 0;
    for (; at < file.size() && file[at] >= '0' && file[at] <= '9'; at++) {
      value = std::min<int64_t>(10 * value + file[at] - '0', UINT32_MAX);
    }
    return value;
  };
  const int64_t width = next(), height = next();
  if (file[1] < '5' || next() != 255) return {height, width};
  const double end = at + 1 + (file[1] == '6' ? 3.0 : 1.0) * height * width;
  ImageHeader header{height, width, end > file.size(), file.substr(0, at).find('#') == file.npos};
  header.pixels_at = at + 1;
  return header;
}

// The first page of a TIFF or a BigTIFF file.
ImageHeader OfTiff(FileBytes file) {
  constexpr int kWidth = 256, kHeight = 257, kShort = 3, kLong = 4, kBigTiff = 43;
  const auto number = [&](uint64_t at, int size) { return file.Number(at, size, file[0] == 'M'); };
  const int word = number(2, 2) == kBigTiff ? 8 : 4, count_size = word == 8 ? 8 : 2;
  const uint64_t page = number(word, word);
  ImageHeader header;
  header.cut = page >= file.size();
  uint64_t at = page + count_size;
  for (uint64_t left = number(page, count_size); left-- && at < file.size(); at += 4 + 2 * word) {
    const int tag = number(at, 2), type = number(at + 2, 2);
    const uint64_t value = number(at + 4 + word, type == kShort ? 2 : type == kLong ? 4 : word);
    if (tag != kWidth && tag != kHeight) continue;
    int64_t &side = tag == kWidth ? header.width : header.height;
    side = std::max<int64_t>(side, std::min<uint64_t>(value, UINT32_MAX));
  }
  return header;
}

constexpr auto kCodestream = "\xFF\x4F\xFF\x51"sv;

ImageHeader OfJpeg2000(FileBytes file) {
  const size_t at = file.find(kCodestream);
  if (at == file.npos) return {0, 0, true};
  return {file.Big(at + 12, 4) - file.Big(at + 20, 4), file.Big(at + 8, 4) - file.Big(at + 16, 4)};
}

ImageHeader As(FileFormat format, ImageHeader header) { return header.format = format, header; }

}  // namespace

ImageHeader ReadImageHeader(std::string_view content) {
  const FileBytes file{content};
  if (file.size() < 4) return {0, 0, true};
  if (file.Has(0, "\xFF\xD8"sv)) return As(FileFormat::kJpeg, OfJpeg(file));
  if (file.Has(0, "\x89PNG\r\n\x1A\n"sv)) return As(FileFormat::kPng, OfPng(file));
  if (file.Has(0, "RIFF"sv) && file.Has(8, "WEBP"sv)) return As(FileFormat::kWebp, OfWebp(file));
  if (file.Has(0, "BM"sv)) return As(FileFormat::kBmp, OfBmp(file));
  if (file[0] == 'P' && file[1] >= '1' && file[1] <= '6') return As(FileFormat::kPnm, OfPnm(file));
  for (const auto magic : {"II*\0"sv, "MM\0*"sv, "II+\0"sv, "MM\0+"sv}) {
    if (file.Has(0, magic)) return OfTiff(file);
  }
  return file.Has(0, kCodestream) || file.Has(4, "jP  "sv) ? OfJpeg2000(file) : ImageHeader{};
}

}  // namespace daliforge_ops
