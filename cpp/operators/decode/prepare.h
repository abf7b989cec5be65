// The host's share of decoding a file. Its result is one run of bytes with no pointers in it, which
// says all that either device needs to decode a crop, or any part of that crop.
#pragma once

#include "decode/pass.h"

namespace daliforge_ops::jpeg {

struct Crop {
  int top, left, height, width;
};

// A rectangle of one component's blocks.
struct Area {
  int left, top, across, down;

  DALIFORGE_INLINE int blocks() const { return across * down; }
};

// What the host's walk recorded for one component of a file that has passes.
struct Record {
  Area area;
  uint32_t passes_at;  // each Pass
  uint32_t starts_at;  // for each pass, the uint32_t start of each block
  uint32_t dc_at;      // the int16_t DC coefficient of each block
};

// The first of the prepared bytes. Each `_at` is an offset from here.
struct alignas(16) Prepared {
  static constexpr uint64_t kSignature = 0x6465726170657270;

  uint64_t signature;
  size_t size;    // of all the bytes, a multiple of 16
  bool complete;  // False if the host has found the file cut short or corrupt.
  Header header;
  Crop crop;
  uint32_t bits_at;    // the scans, unstuffed
  uint32_t bounds_at;  // for a file of one scan: those of its restart segments
  int segments;
  Record records[3];

  template <class T>
  DALIFORGE_INLINE const T *At(uint32_t offset) const {
    return reinterpret_cast<const T *>(reinterpret_cast<const uint8_t *>(this) + offset);
  }
  template <class T>
  T *Writable(uint32_t offset) {
    return const_cast<T *>(At<T>(offset));
  }
};

// The most bytes that Prepare writes, a multiple of 16. The crop is within the image, and not
// empty.
size_t PreparedRoom(const Header &header, Crop crop);

// The header is ReadHeader's for this file. The target is aligned to 16 bytes and apart from the
// file. Any threads may call it at once.
const Prepared &Prepare(File file, const Header &header, Crop crop, uint8_t *target);

// One gray pixel.
size_t BlankRoom();
const Prepared &PrepareBlank(bool complete, uint8_t *target);

}  // namespace daliforge_ops::jpeg
