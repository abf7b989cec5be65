// The state of one wave of 64 lanes.
#pragma once

#include <vector>

#include "code_object.h"

namespace emulator {

struct Wave {
  alignas(64) u32 v[512][kLanes];
  u32 s[128];
  bool scc, indexes_registers;
  enum { kRunning, kAtBarrier, kEnded } state;
  const Instruction *next;
  const CodeObject *code;
  std::vector<u8> *lds;
  std::vector<u8> scratch;  // one lane's after another's

  u64 Pair(int index) const { return s[index] | u64{s[index + 1]} << 32; }
  void SetPair(int index, u64 value) { s[index] = value, s[index + 1] = value >> 32; }
  u64 exec() const { return Pair(kExec); }

  // One lane of an operand that has no modifiers. Only a vector register needs the lane.
  u64 Get(const Operand &operand, int lane = 0) const {
    const int at = operand.index;
    const bool wide = operand.type.bits == 64;
    if (operand.kind == Operand::kScalar) return wide ? Pair(at) : s[at];
    if (operand.kind != Operand::kVector) return operand.constant;
    return v[at][lane] | (wide ? u64{v[at + 1][lane]} << 32 : 0);
  }

  void SetScalar(const Operand &operand, u64 value) {
    s[operand.index] = value;
    if (operand.type.bits == 64) s[operand.index + 1] = value >> 32;
  }

  template <class Work>
  void ForActiveLanes(Work work) const {
    for (u64 left = exec(); left; left &= left - 1) work(__builtin_ctzll(left));
  }
};

}  // namespace emulator
