// Compiles an image's steps into passes, and gives the passes their buffers.
#pragma once

#include <vector>

#include "augment/pixels/pass.h"
#include "augment/steps.h"

namespace daliforge_ops {

// Pillow finds the nearest pixel in 16.16 fixed point, from the first pixel's centre on. With the
// coefficients rounded so, doubles give the same places exactly.
Affine InFixedPoint(const Affine &m);

// Appends at least one pass, and at most one more for each step (three for a blur).
void CompilePasses(const std::vector<Step> &steps, Size size, uint32_t fill,
                   std::vector<Pass> &passes);

// The memory that one image's passes need besides its input and output.
struct PassMemory {
  size_t scratch;   // no more than the image
  size_t measures;  // must be zeroed
};

PassMemory MemoryFor(const Pass *passes, int count, Size size);

// Intermediate images alternate between `scratch` and the output, ending in the output.
void BindPasses(Pass *passes, int count, Image input, uint8_t *output, uint8_t *scratch,
                uint8_t *measures);

}  // namespace daliforge_ops
