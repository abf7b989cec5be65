// Four pixels of a row: twelve bytes, which a thread moves as three words where it can.
#pragma once

#include <daliforge/gpu_api.h>

#include "common/blocks.h"
#include "common/image.h"

#define OPS_DEVICE __device__ inline __attribute__((always_inline))

namespace daliforge_ops::gpu {

constexpr int kQuad = 4;

// A row of blocks for each frame, in which a thread takes a few quads of the largest.
inline dim3 GridFor(int frames, int pixels) {
  return dim3(frames, Min(DivideUp(pixels, 4 * kQuad * kThreads), 1024));
}

struct PackedQuad {
  uint32_t pixel[kQuad];  // the highest byte of each holds anything
};

struct Quad {
  Rgb pixel[kQuad];
};

OPS_DEVICE int Misalignment(const void *address, int bytes) {
  return static_cast<int>(reinterpret_cast<uintptr_t>(address) & (bytes - 1));
}

// A pointer that was read from memory could be to shared memory, as far as the compiler knows. It
// would then read everything there anew after each store.
template <class T>
OPS_DEVICE T *InGlobalMemory(T *pointer) {
#if OPS_HAS_PTX && defined(__NVCC__)
  __builtin_assume(__isGlobal(pointer));
#endif
  return pointer;
}

struct Words {
  uint32_t a, b, c;
};

OPS_DEVICE Words LoadWords(const uint8_t *aligned) {
  const uint32_t *words = InGlobalMemory(reinterpret_cast<const uint32_t *>(aligned));
  return {words[0], words[1], words[2]};
}

OPS_DEVICE PackedQuad PixelsOf(Words w, bool mirrored) {
  const uint32_t second = __byte_perm(w.a, w.b, 0x6543), third = __byte_perm(w.b, w.c, 0x5432);
  return {{__byte_perm(w.a, w.c, mirrored ? 0x765 : 0x210), mirrored ? third : second,
           mirrored ? second : third, __byte_perm(w.a, w.c, mirrored ? 0x210 : 0x765)}};
}

// Pixels left or right of the image repeat its border.
OPS_DEVICE PackedQuad LoadQuad(const Image &image, int x, int y) {
  const bool mirrored = image.pixel_stride == -kChannels;
  const bool dense = image.channel_stride == 1 && (mirrored || image.pixel_stride == kChannels);
  const uint8_t *start = image.At(mirrored ? x + kQuad - 1 : x, y);
  const int skew = Misalignment(start, 4);
  // The words around skewed bytes reach into the pixel on either side.
  const int margin = skew != 0;
  PackedQuad quad;
  if (!dense || x < margin || x + kQuad + margin > image.width) {
    DALIFORGE_UNROLL
    for (int i = 0; i < kQuad; i++) {
      quad.pixel[i] = image.Packed(Clamp(x + i, 0, image.width - 1), y);
    }
    return quad;
  }
  Words words = LoadWords(start - skew);
  if (skew) {
    const uint32_t shift = 0x3210 + 0x1111 * skew;
    const uint32_t next = *reinterpret_cast<const uint32_t *>(start - skew + sizeof words);
    words = {__byte_perm(words.a, words.b, shift), __byte_perm(words.b, words.c, shift),
             __byte_perm(words.c, next, shift)};
  }
  return PixelsOf(words, mirrored);
}

OPS_DEVICE int ChannelOf(uint32_t pixel, int channel) {
  return __byte_perm(pixel, 0, 0x4440 + channel);
}

OPS_DEVICE Quad Unpack(const PackedQuad &packed) {
  Quad quad;
  DALIFORGE_UNROLL
  for (int i = 0; i < kQuad; i++) {
    const uint32_t pixel = packed.pixel[i];
    quad.pixel[i] = {ChannelOf(pixel, 0), ChannelOf(pixel, 1), ChannelOf(pixel, 2)};
  }
  return quad;
}

OPS_DEVICE uint32_t PackHalves(float low, float high) {
#if defined(__HIP_DEVICE_COMPILE__)
  return BitCast<uint16_t>(static_cast<_Float16>(low)) |
         static_cast<uint32_t>(BitCast<uint16_t>(static_cast<_Float16>(high))) << 16;
#elif OPS_HAS_PTX && __CUDA_ARCH__ >= 800
  uint32_t bits;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(bits) : "f"(high), "f"(low));
  return bits;
#else
  return HalfBits(low) | HalfBits(high) << 16;
#endif
}

// Four values as the words that they are stored as.
template <int kWords>
struct alignas(4 * kWords) Group {
  uint32_t word[kWords];
};

OPS_DEVICE Group<1> Bytes(int a, int b, int c, int d) {
  return {{__byte_perm(__byte_perm(a, b, 0x40), __byte_perm(c, d, 0x40), 0x5410)}};
}

OPS_DEVICE Group<2> Halves(float a, float b, float c, float d) {
  return {{PackHalves(a, b), PackHalves(c, d)}};
}

OPS_DEVICE Group<4> Floats(float a, float b, float c, float d) {
  return {{__float_as_uint(a), __float_as_uint(b), __float_as_uint(c), __float_as_uint(d)}};
}

// Stores the first `count` values of a group, one by one.
template <class Value, int kWords>
OPS_DEVICE void StoreSome(const Group<kWords> &group, int count, Value *to) {
  DALIFORGE_UNROLL
  for (int i = 0; i < 4; i++) {
    if (i < count) to[i] = group.word[i * kWords / 4] >> (i * kWords % 4 * 8);
  }
}

// Where the first `count` pixels of a quad go. Offsets are in values.
struct QuadPlace {
  int offset;
  int plane;  // the distance between the channels' planes; 0 if they are interleaved
  int count;
  bool whole = false;  // known to be four pixels, and aligned
};

// `v` holds channel after channel of pixel after pixel; `pack` makes a group of four of them.
template <class Value, class T, class Pack>
OPS_DEVICE void StoreQuad(const T (&v)[kQuad * kChannels], Pack pack, Value *target,
                          QuadPlace place) {
  using Packed = decltype(pack(v[0], v[0], v[0], v[0]));
  Packed groups[kChannels];
  if (place.plane) {
    DALIFORGE_UNROLL
    for (int g = 0; g < kChannels; g++) groups[g] = pack(v[g], v[g + 3], v[g + 6], v[g + 9]);
  } else {
    DALIFORGE_UNROLL
    for (int g = 0; g < kChannels; g++) {
      groups[g] = pack(v[4 * g], v[4 * g + 1], v[4 * g + 2], v[4 * g + 3]);
    }
  }
  Value *start = InGlobalMemory(target) + place.offset;
  const int step = place.plane ? place.plane : 4;
  if (place.whole ||
      (place.count == kQuad && !Misalignment(start, sizeof(Packed)) && !(step & 3))) {
    DALIFORGE_UNROLL
    for (int g = 0; g < kChannels; g++) *reinterpret_cast<Packed *>(start + g * step) = groups[g];
    return;
  }
  DALIFORGE_UNROLL
  for (int g = 0; g < kChannels; g++) {
    StoreSome(groups[g], place.plane ? place.count : place.count * 3 - 4 * g, start + g * step);
  }
}

OPS_DEVICE void StoreBytes(const int (&v)[kQuad * kChannels], uint8_t *target, QuadPlace place) {
  StoreQuad(v, [](int a, int b, int c, int d) { return Bytes(a, b, c, d); }, target, place);
}

}  // namespace daliforge_ops::gpu
