// Runs a kernel to its end.
#pragma once

#include <array>

#include "code_object.h"

namespace emulator {

struct Launch {
  const CodeObject &code;
  const Kernel &kernel;
  std::array<u32, 3> grid, block;
  u64 dynamic_lds_bytes, most_lds_bytes;
  void **arguments;
};

void RunKernel(const Launch &launch);

}  // namespace emulator
