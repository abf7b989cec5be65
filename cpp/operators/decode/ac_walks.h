// The host's walks over the AC scans of a progressive file, which note where each block starts.
//
// How many bits a block takes in a refining scan depends on which of its coefficients are nonzero
// already, so no thread can start in the middle. It does not depend on their values, so the walks
// keep only a mask of 64 bits for each block.
#pragma once

#include <vector>

#include "decode/pass.h"

namespace daliforge_ops::jpeg {

struct AcScan {
  const Pass *pass;
  int component;
  size_t blocks;  // to walk, which is the same for all of a component's scans
  size_t blocks_in_segment;
  std::vector<uint32_t> bounds;  // of its restart segments
  std::vector<uint32_t> starts;  // the result, for each block
};

// The scans are in the file's order. False if they are damaged.
bool WalkAcScans(const uint8_t *bytes, std::vector<AcScan> &scans);

}  // namespace daliforge_ops::jpeg
