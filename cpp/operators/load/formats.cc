#include "load/formats.h"

#include <webp/decode.h>

#include <cstring>

#include "load/source.h"

namespace daliforge_ops::load {
namespace {

bool DecodeWebp(FileBytes file, Size size, Box part, uint8_t *rgb) {
  WebPDecoderConfig config;
  if (!WebPInitDecoderConfig(&config)) return false;
  if (WebPGetFeatures(file.bytes(), file.size(), &config.input) != VP8_STATUS_OK) return false;
  if (config.input.width != size.width || config.input.height != size.height) return false;
  // libwebp crops at even places, and at a crop's edges it does not smooth the colours.
  const Box wider{Max(part.top - 2, 0) & ~1, Max(part.left - 2, 0) & ~1,
                  Min(part.bottom + 2, size.height), Min(part.right + 2, size.width)};
  config.options.use_cropping = 1;
  config.options.crop_top = wider.top;
  config.options.crop_left = wider.left;
  config.options.crop_height = wider.height();
  config.options.crop_width = wider.width();
  Buffer buffer;
  const size_t stride = wider.width() * kChannels, bytes = stride * wider.height();
  config.output.colorspace = MODE_RGB;
  config.output.is_external_memory = 1;
  config.output.u.RGBA = {buffer.Reserve(bytes), int(stride), bytes};
  if (WebPDecode(file.bytes(), file.size(), &config) != VP8_STATUS_OK) return false;
  const uint8_t *row = config.output.u.RGBA.rgba + (part.top - wider.top) * stride +
                       (part.left - wider.left) * kChannels;
  for (int y = 0; y < part.height(); y++, row += stride, rgb += part.width() * kChannels) {
    std::memcpy(rgb, row, part.width() * kChannels);
  }
  return true;
}

bool DecodeBmp(FileBytes file, Size size, Box part, uint8_t *rgb) {
  const int64_t start = file.Little(10, 4), palette = 14 + file.Little(14, 4);
  const int64_t step = file.Little(28, 2) / 8, stride = RoundUp<int64_t>(size.width * step, 4);
  const int64_t colours = step == 3 ? 0 : file.Little(46, 4) ? file.Little(46, 4) : 256;
  const bool from_top = int32_t(file.Little(22, 4)) < 0;
  // Pillow reads a palette of two colours, and pixels that overlap the palette, in its own way.
  if (colours == 2 || colours > 256 || palette + 4 * colours > start) return false;
  if (start + stride * size.height > int64_t(file.size())) return false;
  for (int y = part.top; y < part.bottom; y++) {
    const uint8_t *row = file.bytes() + start + stride * (from_top ? y : size.height - 1 - y);
    for (int x = part.left; x < part.right; x++, rgb += kChannels) {
      if (colours && row[x] >= colours) return false;
      const uint8_t *bgr = colours ? file.bytes() + palette + 4 * row[x] : row + 3 * x;
      rgb[0] = bgr[2], rgb[1] = bgr[1], rgb[2] = bgr[0];
    }
  }
  return true;
}

bool DecodePnm(FileBytes file, size_t start, Size size, Box part, uint8_t *rgb) {
  const int64_t step = file[1] == '6' ? 3 : 1;
  for (int y = part.top; y < part.bottom; y++) {
    const uint8_t *pixel = file.bytes() + start + (int64_t{y} * size.width + part.left) * step;
    for (int x = 0; x < part.width(); x++, pixel += step) {
      for (int c = 0; c < kChannels; c++) *rgb++ = pixel[step == 3 ? c : 0];
    }
  }
  return true;
}

}  // namespace

bool DecodePart(std::string_view content, Box part, uint8_t *rgb) {
  const FileBytes file{content};
  const ImageHeader header = ReadImageHeader(file);
  const Size size{int(header.height), int(header.width)};
  if (header.format == FileFormat::kPng) return DecodePng(file, size, part, rgb);
  if (header.format == FileFormat::kWebp) return DecodeWebp(file, size, part, rgb);
  if (header.format == FileFormat::kBmp) return DecodeBmp(file, size, part, rgb);
  return header.format == FileFormat::kPnm && DecodePnm(file, header.pixels_at, size, part, rgb);
}

}  // namespace daliforge_ops::load
