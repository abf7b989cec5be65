// Runs the Pillow operations that the DataLoader has recorded for a batch.
//
// They form a forest whose roots are files, and loading/replay/program.py lists its nodes tree by
// tree, each after its source. That is the only caller, and its numbers are trusted. The files are
// not. On a GPU, the trees run in parts of bounded memory.
#pragma once

#include <daliforge/devices.h>

#include <vector>

#include "decode/header.h"

namespace daliforge_ops::replay {

// What `whole` and `real` hold. An offset counts bytes, and an address is a number in `addresses`.
enum class Kind : int32_t {
  kFile,    // its offset in `files`, its size, and the number of its flag
  kGiven,   // the address of dense HWC pixels, an offset from there, and their channels
  kCrop,    // left, top
  kTurn,    // whether to swap the axes, and then to flip x and to flip y
  kResize,  // a Filter, and whether the columns always come first
  kTable,   // its offset in `tables`
  kMap,     // the offset of the source's columns and then rows in `tables`, and the fill colour
  kWarp,    // a Filter and the fill colour; `real` is the Affine
  kStore,   // a table's offset, an address, an offset from there, channels, value bytes, is planar
  kColor,   // From here on, steps of `augment`, whose value is real[0].
  kContrast,
  kBrightness,
  kSharpness,
  kHue,
  kBlur,
  kEqualize,
  kAutoContrast,
};

struct Node {
  Kind kind;
  int32_t source, width, height;
  int64_t whole[6];
  double real[6];
};

struct Program {
  daliforge::Span<const Node> nodes;
  const uint8_t *files;  // on the host; all the rest is on the device that runs it
  const uint8_t *tables;
  uint8_t *damaged;
  std::vector<int64_t> addresses;
};

void Run(const Program &program, daliforge::Cpu &cpu);
void Run(const Program &program, daliforge::Gpu &gpu);

// Whether our decoder takes the file, which has this size and goes on to its end marker.
bool IsDecodable(jpeg::File file, int width, int height);

}  // namespace daliforge_ops::replay
