// Copies a scan without its stuffed bytes and restart markers.
#pragma once

#include "decode/markers.h"

namespace daliforge_ops::jpeg {

// Zeros that follow an unstuffed scan. A block that starts at its last bit stays within them.
constexpr int kScanPadding = 288;

struct Framing {
  int segments;  // that were found
  int marker;    // that follows the last one; kEndOfFile if one is missing, empty or out of order
  File rest;     // after that marker
};

// The room for the bounds of a scan's segments, none of which is empty.
inline int64_t MostBounds(int segments, int64_t bytes) {
  return daliforge::Min<int64_t>(segments, bytes) + 1;
}

// `bounds` gets the bit at which each restart segment starts, and then the end of the last. The
// caller sets the first, which says where in `target` the scan goes.
inline Framing Unstuff(File bits, int expected, uint8_t *target, uint32_t *bounds) {
  const uint8_t *at = bits.data, *const end = bits.end();
  uint32_t size = bounds[0] / 8;
  int segments = 0, closing = kEndOfFile;
  while (at < end) {
    const auto *found = static_cast<const uint8_t *>(std::memchr(at, 0xFF, end - at));
    const size_t plain = (found ? found : end) - at;
    std::memcpy(target + size, at, plain);
    size += plain;
    for (at += plain; at < end && *at == 0xFF;) at++;
    if (at == end) break;
    const int marker = *at++;
    if (marker == 0) {
      target[size++] = 0xFF;
      continue;
    }
    if (8 * size == bounds[segments]) break;
    if (segments + 1 == expected) closing = marker;
    if (closing || marker != kFirstRestart + segments % 8) break;
    bounds[++segments] = 8 * size;
  }
  if (8 * size != bounds[segments]) bounds[++segments] = 8 * size;
  std::memset(target + size, 0, kScanPadding);
  return {segments, closing, {at, end - at}};
}

}  // namespace daliforge_ops::jpeg
