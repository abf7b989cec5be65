// The host's decoders. They give Pillow's pixels, and go only as far as a part of the image needs.
//
// Each takes a file that ReadImageHeader finds plain and whole, and writes the part as dense RGB.
// It returns false for a file that is damaged or unusual, which Pillow then judges.
#pragma once

#include "common/image.h"
#include "common/image_header.h"

namespace daliforge_ops::load {

bool DecodePart(std::string_view file, Box part, uint8_t *rgb);
bool DecodePng(FileBytes file, Size size, Box part, uint8_t *rgb);

}  // namespace daliforge_ops::load
