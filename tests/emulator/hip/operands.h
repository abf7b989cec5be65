// Reads one operand, as llvm-objdump prints it.
#pragma once

#include "instruction.h"

namespace emulator {

// The bits of a constant depend on `type`.
Operand ParseOperand(std::string text, Type type);

// For DPP, the lane that `lane` reads under a control such as row_shr:1. It is -1 where there is
// no such lane, and -2 if `control` is not one of DPP's.
int NeighbourOf(int lane, const std::string &control, const std::string &value);

}  // namespace emulator
