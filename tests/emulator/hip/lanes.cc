// What all vector arithmetic shares: the operands' modifiers, DPP, packed halves and the EXEC mask.
#include "table.h"

namespace emulator {
namespace {

struct alignas(64) Rows {
  u32 lanes[3 * kLanes];
};

// In two halves, since the host has vector instructions for shifts of 32 bits.
template <class Work>
void ForEachBit(u64 mask, Work work) {
  for (int first = 0; first < kLanes; first += 32) {
    const u32 half = mask >> first;
#pragma GCC ivdep
    for (int bit = 0; bit < 32; bit++) work(first + bit, half >> bit & 1);
  }
}

u64 MaskOf(const u32 *row) {
  u32 low = 0, high = 0;
  for (int bit = 0; bit < 32; bit++) low |= row[bit] << bit, high |= row[32 + bit] << bit;
  return low | u64{high} << 32;
}

// After s_set_gpr_idx_on, M0 has an index, and a bit for each operand that it is added to.
u32 *Register(Wave &wave, const Operand &operand, int position) {
  const u32 m0 = wave.s[kM0];
  if (!wave.indexes_registers || !(m0 >> (12 + position) & 1)) return wave.v[operand.index];
  const u32 index = operand.index + (m0 & 255);
  if (index >= kFirstAgpr) Stop("out of bounds: the index leads to register v%u", index);
  return wave.v[index];
}

const u32 *Fetch(Wave &wave, const Operand &operand, int position, u32 *__restrict__ made) {
  const bool wide = operand.type.bits == 64;
  const bool changes_sign = operand.absolute || operand.negated;
  if (operand.kind == Operand::kVector) {
    const u32 *rows = Register(wave, operand, position);
    if (operand.bits == 32 && !changes_sign) return rows;
    std::copy_n(rows, kLanes, made);
    if (wide) std::copy_n(rows + kLanes, kLanes, made + kLanes);
  } else if (operand.kind == Operand::kLaneNumber) {
    for (int lane = 0; lane < kLanes; lane++) made[lane] = lane;
  } else if (operand.type.kind == Type::kMask) {
    ForEachBit(wave.Get(operand), [&](int lane, u32 bit) { made[lane] = bit; });
  } else {
    const u64 value = wave.Get(operand);
    std::fill_n(made, kLanes, value);
    if (wide) std::fill_n(made + kLanes, kLanes, value >> 32);
  }
  if (const int unused = 32 - operand.bits, above = unused - operand.shift; unused) {
    const u32 kept = operand.extends_sign ? ~0u : ~0u >> unused;
    for (int lane = 0; lane < kLanes; lane++) {
      made[lane] = i32(made[lane] << above) >> unused & kept;
    }
  }
  if (operand.from_half) {
    for (int lane = 0; lane < kLanes; lane++) made[lane] = As<u32>(f32(As<f16>(made[lane])));
  }
  if (changes_sign) {
    const u32 sign = operand.type.bits == 16 ? 1u << 15 : 1u << 31;
    const u32 cleared = operand.absolute * sign, flipped = operand.negated * sign;
    u32 *const top = made + wide * kLanes;
    for (int lane = 0; lane < kLanes; lane++) top[lane] = (top[lane] & ~cleared) ^ flipped;
  }
  return made;
}

// Gives each lane its neighbour's value, and returns the lanes that still take part.
u64 Exchange(const Instruction &instruction, u64 exec, const u32 *row, u32 *exchanged) {
  u64 active = exec & instruction.enabled;
  for (int lane = 0; lane < kLanes; lane++) {
    const int neighbour = instruction.neighbours[lane];
    const bool exists = neighbour >= 0 && exec >> neighbour & 1;
    exchanged[lane] = exists ? row[neighbour] : 0;
    if (!exists && !instruction.zero_without_neighbour) active &= ~(1ull << lane);
  }
  return active;
}

// Clamping turns a NaN into 0.
template <class T>
void ScaleAndClamp(const Instruction &instruction, u32 *rows) {
  for (int lane = 0; lane < kLanes; lane++) {
    T value = As<T>(rows[lane] | u64{rows[kLanes + lane]} << 32) * T(instruction.scale);
    if (instruction.clamps) value = value > 1 ? 1 : value > 0 ? value : 0;
    rows[lane] = As<u64>(value), rows[kLanes + lane] = As<u64>(value) >> 32;
  }
}

// Returns the lanes whose results count.
u64 Compute(Wave &wave, const Instruction &instruction, const Operand *operands, Rows &result) {
  Rows made[kMostSources], exchanged;
  const u32 *sources[kMostSources];
  for (int number = 0; number < instruction.source_count; number++) {
    sources[number] = Fetch(wave, operands[number], number, made[number].lanes);
  }
  u64 active = wave.exec();
  if (!instruction.neighbours.empty()) {
    active = Exchange(instruction, active, sources[0], exchanged.lanes);
    sources[0] = exchanged.lanes;
  }
  instruction.definition->loop(result.lanes, sources);
  if (instruction.clamps || instruction.scale != 1) {
    const int bits = instruction.result.type.bits;
    if (bits == 16) ScaleAndClamp<f16>(instruction, result.lanes);
    if (bits == 32) ScaleAndClamp<f32>(instruction, result.lanes);
    if (bits == 64) ScaleAndClamp<f64>(instruction, result.lanes);
  }
  return active;
}

void Write(u32 *__restrict__ row, const u32 *values, u64 active) {
  ForEachBit(active, [&](int lane, u32 bit) { row[lane] ^= (row[lane] ^ values[lane]) & -bit; });
}

}  // namespace

void RunVector(Wave &wave, const Instruction &instruction) {
  Rows result;
  u32 *const values = result.lanes;
  const Operand &target = instruction.result;
  const u64 active = Compute(wave, instruction, instruction.sources, result);
  bool wide = target.type.bits == 64;
  if (instruction.definition->traits & kPacked) {
    Rows high;
    Compute(wave, instruction, instruction.high_sources, high);
    wide = target.type.bits == 32;
    for (int lane = 0; lane < kLanes; lane++) {
      values[kLanes + lane] = high.lanes[lane];
      if (!wide) values[lane] |= high.lanes[lane] << 16;
    }
  }
  if (target.kind == Operand::kVector) {
    u32 *const rows = Register(wave, target, 3);
    if (const int unused = 32 - target.bits, above = unused - target.shift; unused) {
      const u32 field = ~0u >> unused << target.shift;
      const u32 written = target.extends_sign ? ~0u << target.shift : field;
      const u32 kept = target.keeps_the_rest ? ~field : 0;
      for (int lane = 0; lane < kLanes; lane++) {
        values[lane] = (i32(values[lane] << unused) >> above & written) | (rows[lane] & kept);
      }
    }
    Write(rows, values, active);
    if (wide) Write(rows + kLanes, values + kLanes, active);
  }
  if (instruction.mask.kind == Operand::kScalar) {
    wave.SetPair(instruction.mask.index, MaskOf(values + 2 * kLanes) & active);
  }
}

}  // namespace emulator
