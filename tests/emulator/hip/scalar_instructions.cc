// The instructions that a wave runs once: scalar arithmetic, branches and access to single lanes.
#include <bit>

#include "memory.h"
#include "table.h"

namespace emulator {

void RunScalar(Wave &wave, const Instruction &instruction) {
  const Definition &definition = *instruction.definition;
  const u64 result = definition.scalar(wave.Get(instruction.sources[0]),
                                       wave.Get(instruction.sources[1]), wave.scc);
  if (definition.traits & kTestsResult) wave.scc = result != 0;
  if (instruction.result.kind == Operand::kScalar) wave.SetScalar(instruction.result, result);
}

namespace {

using Unused = Table::Unused;
using Scc = bool &;

template <class T>
T Checked(i64 exact, Scc scc) {
  scc = exact != T(exact);
  return exact;
}

// The result goes to EXEC, whose old value is the second source and goes to the destination.
void SaveExec(Wave &wave, In in) {
  const u64 old = wave.exec();
  wave.SetPair(kExec, in.definition->scalar(wave.Get(in.sources[0]), old, wave.scc));
  wave.SetScalar(in.result, old);
  wave.scc = wave.exec() != 0;
}

template <class Function>
void AddLogic(Table &t, const std::string &name, Function) {
  t.Scalar(name + "_b32", [](u32 a, u32 b, Scc) { return Function()(a, b); }, kTestsResult);
  t.Scalar(name + "_b64", [](u64 a, u64 b, Scc) { return Function()(a, b); }, kTestsResult);
  t.Add(name + "_saveexec_b64", SaveExec, k64, {k64}).scalar = [](u64 a, u64 b, Scc) {
    return Function()(a, b);
  };
}

template <class U>
void AddBits(Table &t, const std::string &n) {
  using I = std::make_signed_t<U>;
  constexpr u32 kLast = 8 * sizeof(U) - 1;
  t.Scalar("s_mov_b" + n, [](U a, Unused, Scc) { return a; });
  t.Scalar("s_cmov_b" + n, [](U a, U old, Scc scc) { return scc ? a : old; }, 0, "destination");
  t.Scalar("s_cselect_b" + n, [](U a, U b, Scc scc) { return scc ? a : b; });
  t.Scalar("s_not_b" + n, [](U a, Unused, Scc) { return ~a; }, kTestsResult);
  t.Scalar("s_lshl_b" + n, [](U a, u32 b, Scc) { return a << (b & kLast); }, kTestsResult);
  t.Scalar("s_lshr_b" + n, [](U a, u32 b, Scc) { return a >> (b & kLast); }, kTestsResult);
  t.Scalar("s_ashr_i" + n, [](I a, u32 b, Scc) { return a >> (b & kLast); }, kTestsResult);
  t.Scalar(
      "s_bfe_u" + n, [](U a, u32 b, Scc) { return Field(a, b & kLast, b >> 16 & 127); },
      kTestsResult);
  t.Scalar(
      "s_bfe_i" + n, [](I a, u32 b, Scc) { return Field(a, b & kLast, b >> 16 & 127); },
      kTestsResult);
  t.Scalar("s_bfm_b" + n,
           [](u32 a, u32 b, Scc) { return ((U{1} << (a & kLast)) - 1) << (b & kLast); });
  t.Scalar("s_bcnt0_i32_b" + n, [](U a, Unused, Scc) { return std::popcount(~a); }, kTestsResult);
  t.Scalar("s_bcnt1_i32_b" + n, [](U a, Unused, Scc) { return std::popcount(a); }, kTestsResult);
  t.Scalar("s_ff0_i32_b" + n, [](U a, Unused, Scc) { return ~a ? std::countr_one(a) : -1; });
  t.Scalar("s_ff1_i32_b" + n, [](U a, Unused, Scc) { return a ? std::countr_zero(a) : -1; });
  t.Scalar("s_flbit_i32_b" + n, [](U a, Unused, Scc) { return a ? std::countl_zero(a) : -1; });
  t.Scalar(sizeof(U) == 4 ? "s_flbit_i32" : "s_flbit_i32_i64",
           [](I a, Unused, Scc) { return a && ~a ? std::countl_zero(U(a < 0 ? ~a : a)) : -1; });
  t.Scalar(
      "s_bitset0_b" + n, [](u32 a, U old, Scc) { return old & ~(U{1} << (a & kLast)); }, 0,
      "destination");
  t.Scalar(
      "s_bitset1_b" + n, [](u32 a, U old, Scc) { return old | U{1} << (a & kLast); }, 0,
      "destination");
  t.Scalar("s_bitcmp0_b" + n, [](U a, u32 b, Scc scc) { scc = ~a >> (b & kLast) & 1; });
  t.Scalar("s_bitcmp1_b" + n, [](U a, u32 b, Scc scc) { scc = a >> (b & kLast) & 1; });
}

template <u32 Outcomes>
void AddComparison(Table &t, const std::string &name) {
  t.Scalar("s_cmp_" + name + "_i32", [](i32 a, i32 b, Scc scc) { scc = Compare(a, b, Outcomes); });
  t.Scalar("s_cmp_" + name + "_u32", [](u32 a, u32 b, Scc scc) { scc = Compare(a, b, Outcomes); });
  t.Scalar("s_cmp_" + name + "_u64", [](u64 a, u64 b, Scc scc) { scc = Compare(a, b, Outcomes); });
  t.Scalar("s_cmpk_" + name + "_i32",
           [](i32 a, i16 k, Scc scc) { scc = Compare<i32>(a, k, Outcomes); });
  t.Scalar("s_cmpk_" + name + "_u32",
           [](u32 a, u16 k, Scc scc) { scc = Compare<u32>(a, k, Outcomes); });
}

void AddArithmetic(Table &t) {
  t.Scalar("s_add_u32", [](u32 a, u32 b, Scc scc) { return Checked<u32>(i64{a} + b, scc); });
  t.Scalar("s_sub_u32", [](u32 a, u32 b, Scc scc) { return Checked<u32>(i64{a} - b, scc); });
  t.Scalar("s_add_i32", [](i32 a, i32 b, Scc scc) { return Checked<i32>(i64{a} + b, scc); });
  t.Scalar("s_sub_i32", [](i32 a, i32 b, Scc scc) { return Checked<i32>(i64{a} - b, scc); });
  t.Scalar("s_addc_u32", [](u32 a, u32 b, Scc scc) { return Checked<u32>(i64{a} + b + scc, scc); });
  t.Scalar("s_subb_u32", [](u32 a, u32 b, Scc scc) { return Checked<u32>(i64{a} - b - scc, scc); });
  t.Scalar("s_lshl1_add_u32", [](u32 a, u32 b, Scc scc) { return Checked<u32>(2l * a + b, scc); });
  t.Scalar("s_lshl2_add_u32", [](u32 a, u32 b, Scc scc) { return Checked<u32>(4l * a + b, scc); });
  t.Scalar("s_lshl3_add_u32", [](u32 a, u32 b, Scc scc) { return Checked<u32>(8l * a + b, scc); });
  t.Scalar("s_lshl4_add_u32", [](u32 a, u32 b, Scc scc) { return Checked<u32>(16l * a + b, scc); });
  t.Scalar("s_mul_i32", [](u32 a, u32 b, Scc) { return a * b; });
  t.Scalar("s_mul_hi_u32", [](u32 a, u32 b, Scc) { return u32(u64{a} * b >> 32); });
  t.Scalar("s_mul_hi_i32", [](i32 a, i32 b, Scc) { return i32(i64{a} * b >> 32); });
  t.Scalar("s_min_i32", [](i32 a, i32 b, Scc scc) { return (scc = a < b) ? a : b; });
  t.Scalar("s_min_u32", [](u32 a, u32 b, Scc scc) { return (scc = a < b) ? a : b; });
  t.Scalar("s_max_i32", [](i32 a, i32 b, Scc scc) { return (scc = a >= b) ? a : b; });
  t.Scalar("s_max_u32", [](u32 a, u32 b, Scc scc) { return (scc = a >= b) ? a : b; });
  t.Scalar("s_abs_i32", [](i32 a, Unused, Scc) { return a < 0 ? -a : a; }, kTestsResult);
  t.Scalar(
      "s_absdiff_i32", [](i32 a, i32 b, Scc) { return a - b < 0 ? b - a : a - b; }, kTestsResult);
  t.Scalar("s_movk_i32", [](i16 k, Unused, Scc) { return i32{k}; });
  t.Scalar(
      "s_addk_i32", [](i16 k, i32 old, Scc scc) { return Checked<i32>(i64{old} + k, scc); }, 0,
      "destination");
  t.Scalar("s_mulk_i32", [](i16 k, i32 old, Scc) { return old * k; }, 0, "destination");
  t.Scalar("s_sext_i32_i8", [](u32 a, Unused, Scc) { return i32{i8(a)}; });
  t.Scalar("s_sext_i32_i16", [](u32 a, Unused, Scc) { return i32{i16(a)}; });
  t.Scalar("s_brev_b32", [](u32 a, Unused, Scc) { return Reversed(a); });
  t.Scalar("s_brev_b64",
           [](u64 a, Unused, Scc) { return u64{Reversed(a)} << 32 | Reversed(a >> 32); });
  t.Scalar("s_pack_ll_b32_b16", [](u32 a, u32 b, Scc) { return (a & 0xffff) | b << 16; });
  t.Scalar("s_pack_lh_b32_b16", [](u32 a, u32 b, Scc) { return (a & 0xffff) | b >> 16 << 16; });
  t.Scalar("s_pack_hh_b32_b16", [](u32 a, u32 b, Scc) { return a >> 16 | b >> 16 << 16; });
}

// The operand counts words from the next instruction on.
template <class Condition>
void AddBranch(Table &t, const std::string &name, Condition) {
  const Run branch = [](Wave &wave, In in) {
    if (!Condition()(wave)) return;
    if (!in.target) in.target = wave.code->At(in.location + 4 + 4 * i16(in.sources[0].constant));
    wave.next = in.target;
  };
  t.Add(name, branch, {}, {k32});
}

void Jump(Wave &wave, In in) {
  if (in.source_count) wave.next = wave.code->At(wave.Get(in.sources[0]));
  if (in.result.kind == Operand::kScalar) wave.SetScalar(in.result, in.location + 4);
}

void IndexRegisters(Wave &wave, In in) {
  const u32 index = wave.Get(in.sources[0]) & 255, operands = in.sources[1].constant;
  wave.s[kM0] = (wave.s[kM0] & ~0xf0ff) | operands << 12 | index;
  wave.indexes_registers = true;
}

void AddControl(Table &t) {
  AddBranch(t, "s_branch", [](Wave &) { return true; });
  AddBranch(t, "s_cbranch_scc0", [](Wave &wave) { return !wave.scc; });
  AddBranch(t, "s_cbranch_scc1", [](Wave &wave) { return wave.scc; });
  AddBranch(t, "s_cbranch_vccz", [](Wave &wave) { return !wave.Pair(kVcc); });
  AddBranch(t, "s_cbranch_vccnz", [](Wave &wave) { return wave.Pair(kVcc); });
  AddBranch(t, "s_cbranch_execz", [](Wave &wave) { return !wave.exec(); });
  AddBranch(t, "s_cbranch_execnz", [](Wave &wave) { return wave.exec(); });
  t.Add("s_getpc_b64", Jump, k64);
  t.Add("s_setpc_b64", Jump, {}, {k64});
  t.Add("s_swappc_b64", Jump, k64, {k64});
  t.Add("s_barrier", [](Wave &wave, In) { wave.state = Wave::kAtBarrier; });
  t.Add("s_endpgm", [](Wave &wave, In) { wave.state = Wave::kEnded; });
  t.Add("s_trap", [](Wave &, In) { Stop("the kernel trapped"); }, {}, {k32});
  t.Add("s_set_gpr_idx_on", IndexRegisters, {}, {k32, k32});
  t.Add("s_set_gpr_idx_off", [](Wave &wave, In) { wave.indexes_registers = false; });
  // Every access is complete when its instruction ends, and there are no caches.
  for (const char *name :
       {"s_nop", "s_sleep", "s_setprio", "s_waitcnt", "s_dcache_wb", "buffer_inv", "buffer_invl2",
        "buffer_wbl2", "buffer_wbinvl1", "buffer_wbinvl1_vol"}) {
    t.Add(name, [](Wave &, In) {}, {}, {}, kOnlyWaits);
  }
}

// The compiler may round a load up to a word, or to a power of two, and so go past its data's end.
void LoadScalars(Wave &wave, In in) {
  const u64 address = wave.Get(in.sources[0]) + wave.Get(in.sources[1]) + in.offsets[0];
  const u32 bytes = in.definition->bytes, spare = std::max(3u, bytes / 2 - 1);
  std::memcpy(wave.s + in.result.index, DeviceBytes(address & ~3ull, bytes, spare), bytes);
}

void ReadLane(Wave &wave, In in) {
  const int lane = in.source_count == 2 ? wave.Get(in.sources[1]) : std::countr_zero(wave.exec());
  wave.SetScalar(in.result, wave.Get(in.sources[0], lane % 64u));
}

void WriteLane(Wave &wave, In in) {
  wave.v[in.result.index][wave.Get(in.sources[1]) % kLanes] = wave.Get(in.sources[0]);
}

}  // namespace

void AddScalarInstructions(Table &t) {
  AddLogic(t, "s_and", [](auto a, auto b) { return a & b; });
  AddLogic(t, "s_or", [](auto a, auto b) { return a | b; });
  AddLogic(t, "s_xor", [](auto a, auto b) { return a ^ b; });
  AddLogic(t, "s_andn2", [](auto a, auto b) { return a & ~b; });
  AddLogic(t, "s_orn2", [](auto a, auto b) { return a | ~b; });
  AddLogic(t, "s_nand", [](auto a, auto b) { return ~(a & b); });
  AddLogic(t, "s_nor", [](auto a, auto b) { return ~(a | b); });
  AddLogic(t, "s_xnor", [](auto a, auto b) { return ~(a ^ b); });
  AddBits<u32>(t, "32");
  AddBits<u64>(t, "64");
  AddComparison<1>(t, "lt");
  AddComparison<2>(t, "eq");
  AddComparison<3>(t, "le");
  AddComparison<4>(t, "gt");
  AddComparison<5>(t, "lg");
  AddComparison<6>(t, "ge");
  AddArithmetic(t);
  AddControl(t);
  for (const int words : {1, 2, 4, 8, 16}) {
    const std::string name = "s_load_dword" + (words > 1 ? "x" + std::to_string(words) : "");
    t.Add(name, LoadScalars, k32, {k64, k32}).bytes = 4 * words;
  }
  t.Add("v_readfirstlane_b32", ReadLane, k32, {k32});
  t.Add("v_readlane_b32", ReadLane, k32, {k32, k32});
  t.Add("v_writelane_b32", WriteLane, k32, {k32, k32});
}

}  // namespace emulator
