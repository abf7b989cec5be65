// What a file's header tells, for each format that DALI decodes, before any pixel takes memory.
#pragma once

#include <cstdint>
#include <string_view>

namespace daliforge_ops {

struct ImageHeader {
  int64_t height = 0, width = 0;  // Zero if the format is not known.
  bool cut = false;               // Its end is missing. Some formats do not show that.
  // Whether DALI decodes this kind as Pillow does. It converts CMYK, 16-bit and animated images in
  // its own way.
  bool plain = false;

  double pixels() const { return 1.0 * height * width; }
};

ImageHeader ReadImageHeader(std::string_view file);

}  // namespace daliforge_ops
