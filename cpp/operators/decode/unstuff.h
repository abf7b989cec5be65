// Copies a scan without its stuffed bytes and restart markers.
#pragma once

#if defined(__SSE2__)
#include <emmintrin.h>
#endif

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

// Copies up to the first FF that is not stuffed, or nearly to `end`. About one byte in 300 is
// stuffed, so two calls of the C library for each would take most of the time. It may write a few
// bytes more than it copies, but never more than it has read.
inline void CopyUsualBytes([[maybe_unused]] const uint8_t *&from,
                           [[maybe_unused]] const uint8_t *end, [[maybe_unused]] uint8_t *&to) {
#if defined(__SSE2__)
  const uint8_t *at = from;
  uint8_t *target = to;
  for (const __m128i ff = _mm_set1_epi8(-1); end - at > 64;) {
    uint64_t found = 0;
    for (int i = 0; i < 64; i += 16) {
      const __m128i bytes = _mm_loadu_si128(reinterpret_cast<const __m128i *>(at + i));
      _mm_storeu_si128(reinterpret_cast<__m128i *>(target + i), bytes);
      found |= uint64_t(_mm_movemask_epi8(_mm_cmpeq_epi8(bytes, ff))) << i;
    }
    if (!found) {
      at += 64, target += 64;
      continue;
    }
    const int plain = __builtin_ctzll(found);
    at += plain, target += plain;
    if (at[1]) break;
    at += 2, target++;
  }
  from = at, to = target;
#endif
}

// `bounds` gets the bit at which each restart segment starts, and then the end of the last. The
// caller sets the first, which says where in `target` the scan goes.
inline Framing Unstuff(File bits, int expected, uint8_t *target, uint32_t *bounds) {
  const uint8_t *at = bits.data, *const end = bits.end();
  uint32_t size = bounds[0] / 8;
  int segments = 0, closing = kEndOfFile;
  while (at < end) {
    uint8_t *written = target + size;
    CopyUsualBytes(at, end, written);
    size = written - target;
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
