// The serial part of decoding a file that has passes, which the host does.
#pragma once

#include "decode/prepare.h"

namespace daliforge_ops::jpeg {

// Unstuffs the scans, walks each as far as the crop needs, and fills in the records and `complete`.
// Returns the end of the bits.
uint32_t RecordScans(File file, Prepared &prepared);

}  // namespace daliforge_ops::jpeg
