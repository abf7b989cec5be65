// Vector instructions on integers and bits. A name that ends in " clamp" is the saturating form.
#include <bit>
#include <functional>

#include "table.h"

namespace emulator {
namespace {

i32 Signed24(u32 x) { return i32(x << 8) >> 8; }
u32 Unsigned24(u32 x) { return x & 0xffffff; }
WithCarry<u32> Carried(i64 exact) { return {u32(exact), exact >> 32 != 0}; }

u32 Permuted(u32 a, u32 b, u32 selectors) {
  const u64 bytes = u64{a} << 32 | b;
  u32 result = 0;
  for (int shift = 0; shift < 32; shift += 8) {
    const u32 which = selectors >> shift & 255;
    const u8 byte = which < 8    ? bytes >> 8 * which
                    : which < 12 ? -(bytes >> (16 * (which - 8) + 15) & 1)
                                 : -(which > 12);
    result |= u32{byte} << shift;
  }
  return result;
}

u32 ByTruthTable(u32 a, u32 b, u32 c, u32 table) {
  const auto choose = [](u32 mask, u32 set, u32 clear) { return (mask & set) | (~mask & clear); };
  const auto by_c = [&](int row) {
    return choose(c, -(table >> (row + 1) & 1), -(table >> row & 1));
  };
  return choose(a, choose(b, by_c(6), by_c(4)), choose(b, by_c(2), by_c(0)));
}

// Adds term(part of a, part of b) to `sum`, for each of the words' parts.
template <class Part, class Term>
u32 SumOfParts(u32 a, u32 b, u32 sum, Term term) {
  for (int shift = 0; shift < 32; shift += 8 * sizeof(Part)) {
    sum += term(i32{Part(a >> shift)}, i32{Part(b >> shift)});
  }
  return sum;
}

template <class Part>
constexpr auto kDot =
    [](u32 a, u32 b, u32 c) { return SumOfParts<Part>(a, b, c, std::multiplies()); };
template <class Part>
constexpr auto kDistance = [](u32 a, u32 b, u32 c) {
  return SumOfParts<Part>(a, b, c, [](i32 x, i32 y) { return std::abs(x - y); });
};

template <class Byte>
constexpr auto kShiftAndPack = [](i32 a, i32 b, u32 c) -> u16 {
  return u8(Saturated<Byte>(a >> (c & 31))) | u8(Saturated<Byte>(b >> (c & 31))) << 8;
};

template <class T>
void AddComparisons(Table &t, const std::string &type) {
  int outcomes = 0;
  for (const std::string name : {"f", "lt", "eq", "le", "gt", "ne", "ge", "t"}) {
    t.Vector(
        "v_cmp_" + name + "_" + type, [](T a, T b, u32 c) { return Compare(a, b, c); }, 0,
        std::to_string(outcomes++).c_str());
  }
}

// On gfx9, the 16-bit instructions with op_sel keep the other half, and the older ones clear it.
template <class T>
void AddIntegers(Table &t, const std::string &type) {
  constexpr bool kShort = sizeof(T) == 2;
  constexpr u32 kNewer = kShort ? kKeepsHalf : 0;
  const auto both = [&](const std::string &name, auto function, u32 traits, const char *form) {
    t.Vector("v_" + name + "_" + type + form, function, traits);
    if (kShort) t.Vector("v_pk_" + name + "_" + type + form, function, kPacked);
  };
  constexpr u32 kSums = std::is_signed_v<T> ? kNewer : 0;
  both("add", [](T a, T b) -> T { return a + b; }, kSums, "");
  both("sub", [](T a, T b) -> T { return a - b; }, kSums, "");
  both("add", [](T a, T b) { return Saturated<T>(i64{a} + b); }, kSums, " clamp");
  both("sub", [](T a, T b) { return Saturated<T>(i64{a} - b); }, kSums, " clamp");
  both("min", [](T a, T b) { return std::min(a, b); }, 0, "");
  both("max", [](T a, T b) { return std::max(a, b); }, 0, "");
  if constexpr (kShort) both("mad", [](T a, T b, T c) -> T { return a * b + c; }, kNewer, "");
  t.Vector("v_min3_" + type, [](T a, T b, T c) { return std::min(std::min(a, b), c); }, kNewer);
  t.Vector("v_max3_" + type, [](T a, T b, T c) { return std::max(std::max(a, b), c); }, kNewer);
  t.Vector(
      "v_med3_" + type,
      [](T a, T b, T c) { return std::max(std::min(a, b), std::min(std::max(a, b), c)); }, kNewer);
  if constexpr (std::is_unsigned_v<T>) {
    t.Vector("v_subrev_" + type, [](T a, T b) -> T { return b - a; });
    t.Vector("v_subrev_" + type + " clamp", [](T a, T b) { return Saturated<T>(i64{b} - a); });
    both("mul_lo", [](T a, T b) -> T { return a * b; }, 0, "");
  }
  AddComparisons<T>(t, type);
}

template <class U>
void AddShifts(Table &t, const std::string &prefix, const std::string &n, u32 traits = 0) {
  using I = std::make_signed_t<U>;
  using Count = std::conditional_t<sizeof(U) == 2, u16, u32>;
  constexpr u32 kLast = 8 * sizeof(U) - 1;
  t.Vector(prefix + "lshlrev_b" + n, [](Count a, U b) -> U { return b << (a & kLast); }, traits);
  t.Vector(prefix + "lshrrev_b" + n, [](Count a, U b) -> U { return b >> (a & kLast); }, traits);
  t.Vector(prefix + "ashrrev_i" + n, [](Count a, I b) -> I { return b >> (a & kLast); }, traits);
}

void AddBits(Table &t) {
  for (const char *name :
       {"v_mov_b32", "v_accvgpr_read_b32", "v_accvgpr_write_b32", "v_accvgpr_mov_b32"}) {
    t.Vector(name, [](u32 a) { return a; });
  }
  t.Vector("v_mov_b64", [](u64 a) { return a; });
  t.Vector("v_pk_mov_b32", [](u32 a, u32) { return a; }, kPacked);
  t.Vector("v_cndmask_b32", [](u32 a, u32 b, bool c) { return c ? b : a; });
  t.Vector("v_not_b32", [](u32 a) { return ~a; });
  t.Vector("v_and_b32", [](u32 a, u32 b) { return a & b; });
  t.Vector("v_or_b32", [](u32 a, u32 b) { return a | b; });
  t.Vector("v_xor_b32", [](u32 a, u32 b) { return a ^ b; });
  t.Vector("v_xnor_b32", [](u32 a, u32 b) { return ~(a ^ b); });
  t.Vector("v_or3_b32", [](u32 a, u32 b, u32 c) { return a | b | c; });
  t.Vector("v_and_or_b32", [](u32 a, u32 b, u32 c) { return (a & b) | c; });
  t.Vector("v_lshl_or_b32", [](u32 a, u32 b, u32 c) { return a << (b & 31) | c; });
  t.Vector("v_bitop3_b32", [](u32 a, u32 b, u32 c, u32 d) { return ByTruthTable(a, b, c, d); });
  t.Vector(
      "v_bitop3_b16", [](u16 a, u16 b, u16 c, u32 d) -> u16 { return ByTruthTable(a, b, c, d); },
      kKeepsHalf);
  t.Vector("v_bfe_u32", [](u32 a, u32 b, u32 c) { return Field(a, b & 31, c & 31); });
  t.Vector("v_bfe_i32", [](i32 a, u32 b, u32 c) { return Field(a, b & 31, c & 31); });
  t.Vector("v_bfi_b32", [](u32 a, u32 b, u32 c) { return (a & b) | (~a & c); });
  t.Vector("v_bfm_b32", [](u32 a, u32 b) { return ((1u << (a & 31)) - 1) << (b & 31); });
  t.Vector("v_bfrev_b32", [](u32 a) { return Reversed(a); });
  t.Vector("v_alignbit_b32",
           [](u32 a, u32 b, u32 c) -> u32 { return (u64{a} << 32 | b) >> (c & 31); });
  t.Vector("v_alignbyte_b32",
           [](u32 a, u32 b, u32 c) -> u32 { return (u64{a} << 32 | b) >> 8 * (c & 3); });
  t.Vector("v_perm_b32", [](u32 a, u32 b, u32 c) { return Permuted(a, b, c); });
  t.Vector("v_ffbl_b32", [](u32 a) { return a ? std::countr_zero(a) : -1; });
  t.Vector("v_ffbh_u32", [](u32 a) { return a ? std::countl_zero(a) : -1; });
  t.Vector("v_ffbh_i32",
           [](i32 a) { return a && ~a ? std::countl_zero(u32(a < 0 ? ~a : a)) : -1; });
  t.Vector("v_bcnt_u32_b32", [](u32 a, u32 b) { return std::popcount(a) + b; });
  t.Vector(
      "v_mbcnt_lo_u32_b32",
      [](u32 a, u32 b, u32 lane) { return std::popcount(a & ((1ull << lane) - 1)) + b; }, 0,
      "lane");
  t.Vector(
      "v_mbcnt_hi_u32_b32",
      [](u32 a, u32 b, u32 lane) { return std::popcount(a & ((1ull << lane) - 1) >> 32) + b; }, 0,
      "lane");
  t.Vector("v_cvt_pk_u16_u32",
           [](u32 a, u32 b) { return std::min(a, 0xffffu) | std::min(b, 0xffffu) << 16; });
  t.Vector("v_cvt_pk_i16_i32",
           [](i32 a, i32 b) { return u16(Saturated<i16>(a)) | Saturated<i16>(b) << 16; });
  // The manual's last line for these is "D0[15 : 0] = tmp", so they keep the upper half.
  t.Vector("v_ashr_pk_u8_i32", kShiftAndPack<u8>, kKeepsHalf);
  t.Vector("v_ashr_pk_i8_i32", kShiftAndPack<i8>, kKeepsHalf);
}

void AddSumsAndProducts(Table &t) {
  t.Vector("v_add_co_u32", [](u32 a, u32 b) { return Carried(i64{a} + b); });
  t.Vector("v_sub_co_u32", [](u32 a, u32 b) { return Carried(i64{a} - b); });
  t.Vector("v_subrev_co_u32", [](u32 a, u32 b) { return Carried(i64{b} - a); });
  t.Vector("v_addc_co_u32", [](u32 a, u32 b, bool c) { return Carried(i64{a} + b + c); });
  t.Vector("v_subb_co_u32", [](u32 a, u32 b, bool c) { return Carried(i64{a} - b - c); });
  t.Vector("v_subbrev_co_u32", [](u32 a, u32 b, bool c) { return Carried(i64{b} - a - c); });
  t.Vector("v_add3_u32", [](u32 a, u32 b, u32 c) { return a + b + c; });
  t.Vector("v_xad_u32", [](u32 a, u32 b, u32 c) { return (a ^ b) + c; });
  t.Vector("v_add_lshl_u32", [](u32 a, u32 b, u32 c) { return (a + b) << (c & 31); });
  t.Vector("v_lshl_add_u32", [](u32 a, u32 b, u32 c) { return (a << (b & 31)) + c; });
  t.Vector("v_lshl_add_u64", [](u64 a, u32 b, u64 c) { return (a << (b & 7)) + c; });
  t.Vector("v_mul_hi_u32", [](u32 a, u32 b) -> u32 { return u64{a} * b >> 32; });
  t.Vector("v_mul_hi_i32", [](i32 a, i32 b) -> i32 { return i64{a} * b >> 32; });
  t.Vector("v_mul_u32_u24", [](u32 a, u32 b) { return Unsigned24(a) * Unsigned24(b); });
  t.Vector("v_mul_i32_i24", [](u32 a, u32 b) { return Signed24(a) * Signed24(b); });
  t.Vector("v_mul_hi_u32_u24",
           [](u32 a, u32 b) -> u32 { return u64{Unsigned24(a)} * Unsigned24(b) >> 32; });
  t.Vector("v_mul_hi_i32_i24",
           [](u32 a, u32 b) -> i32 { return i64{Signed24(a)} * Signed24(b) >> 32; });
  t.Vector("v_mad_u32_u24", [](u32 a, u32 b, u32 c) { return Unsigned24(a) * Unsigned24(b) + c; });
  t.Vector("v_mad_i32_i24", [](u32 a, u32 b, i32 c) { return Signed24(a) * Signed24(b) + c; });
  t.Vector("v_mad_u32_u16", [](u16 a, u16 b, u32 c) { return u32{a} * b + c; });
  t.Vector("v_mad_i32_i16", [](i16 a, i16 b, i32 c) { return a * b + c; });
  t.Vector("v_mad_legacy_u16", [](u16 a, u16 b, u16 c) -> u16 { return a * b + c; });
  t.Vector("v_mad_legacy_i16", [](i16 a, i16 b, i16 c) -> i16 { return a * b + c; });
  // The carry of these two is bit 64 of the sum.
  t.Vector("v_mad_u64_u32", [](u32 a, u32 b, u64 c) {
    const u64 sum = u64{a} * b + c;
    return WithCarry<u64>{sum, sum < c};
  });
  t.Vector("v_mad_i64_i32", [](i32 a, i32 b, i64 c) {
    const i64 product = i64{a} * b, sum = product + c;
    return WithCarry<i64>{sum, ((product & c) | ((product ^ c) & sum)) < 0};
  });
  t.Vector("v_sad_u8", kDistance<u8>);
  t.Vector("v_sad_u16", kDistance<u16>);
  t.Vector("v_sad_u32", [](u32 a, u32 b, u32 c) { return (a > b ? a - b : b - a) + c; });
  t.Vector("v_dot4_u32_u8", kDot<u8>);
  t.Vector("v_dot4_i32_i8", kDot<i8>);
  t.Vector("v_dot2_u32_u16", kDot<u16>);
  t.Vector("v_dot2_i32_i16", kDot<i16>);
  t.Vector("v_dot4c_i32_i8", kDot<i8>, 0, "destination");
  t.Vector("v_dot2c_i32_i16", kDot<i16>, 0, "destination");
}

}  // namespace

void AddIntegerInstructions(Table &t) {
  AddIntegers<u16>(t, "u16");
  AddIntegers<i16>(t, "i16");
  AddIntegers<u32>(t, "u32");
  AddIntegers<i32>(t, "i32");
  AddComparisons<u64>(t, "u64");
  AddComparisons<i64>(t, "i64");
  AddShifts<u16>(t, "v_", "16");
  AddShifts<u16>(t, "v_pk_", "16", kPacked);
  AddShifts<u32>(t, "v_", "32");
  AddShifts<u64>(t, "v_", "64");
  AddBits(t);
  AddSumsAndProducts(t);
}

}  // namespace emulator
