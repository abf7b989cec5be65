// A decoded instruction, and the row of the table that gives it its meaning.
#pragma once

#include <string>
#include <vector>

#include "basics.h"

namespace emulator {

struct Instruction;
struct Wave;

// Scalar registers with a name, by their numbers in the encoding. AGPRs follow the VGPRs.
constexpr int kFlatScratch = 102, kVcc = 106, kM0 = 124, kExec = 126, kFirstAgpr = 256;

struct Type {
  enum Kind : u8 { kNone, kUnsigned, kSigned, kFloat, kMask } kind = kNone;
  u8 bits = 0;
};

struct Operand {
  enum Kind : u8 { kOff, kScalar, kVector, kConstant, kLaneNumber } kind = kOff;
  Type type;
  u16 index = 0;
  u64 constant = 0;
  // The part of the register that SDWA or op_sel chooses, and what becomes of the other bits.
  u8 shift = 0, bits = 32;
  bool extends_sign = false, keeps_the_rest = false;
  bool absolute = false, negated = false, from_half = false;
};

constexpr int kMostSources = 4;

// A value takes two rows of lanes, of which the second has the upper halves of 64-bit ones. A third
// row of the result takes a carry or a comparison.
using LaneLoop = void (*)(u32 *result, const u32 *const *sources);
using Run = void (*)(Wave &, const Instruction &);

enum Trait : u32 {
  kKeepsHalf = 1,     // A 16-bit result leaves the register's other half alone.
  kHighHalf = 2,      // The 16-bit value is in bits 16 to 31.
  kPacked = 4,        // It runs once for each half of its operands.
  kMixed = 8,         // op_sel_hi says which sources are float16.
  kWritesMask = 16,   // A carry or a comparison goes to a pair of scalar registers.
  kTestsResult = 32,  // SCC says whether the result is not zero.
  kOnlyWaits = 64,    // Its operands do not matter.
};

enum class Space : u8 { kNone, kFlat, kGlobal, kScratch, kBuffer, kLds };

struct Definition {
  Run run = nullptr;
  Type result;
  std::vector<Type> sources;
  u32 traits = 0;
  // A last source that is not printed. Besides an operand, it may be "destination" or "lane".
  std::string implied;
  LaneLoop loop = nullptr;
  u64 (*scalar)(u64 a, u64 b, bool &scc) = nullptr;

  // For an access to memory, `result` and `sources` are the data that is loaded and stored.
  Space space = Space::kNone;
  u32 bytes = 0;
  u32 stride = 0;  // The unit of offset0 and offset1, where there are two accesses.
  u64 (*atomic)(u64 old, u64 data, u64 compared) = nullptr;
};

struct Instruction {
  Run run;
  const Definition *definition = nullptr;
  Operand result, mask, sources[kMostSources];
  int source_count = 0;
  Operand high_sources[kMostSources];  // of a packed instruction

  bool clamps = false;
  f32 scale = 1;
  // With DPP, the lane from which each lane takes its first source, or -1.
  std::vector<i8> neighbours;
  u64 enabled = ~0ull;
  bool zero_without_neighbour = false;

  Operand address, base;
  i32 offsets[2] = {};

  mutable const Instruction *target = nullptr;  // of a branch, once it has been taken
  u64 location;                                 // on the device
  std::string text;
};

// The first time that an instruction runs, this decodes its text.
void DecodeAndRun(Wave &wave, const Instruction &instruction);

}  // namespace emulator
