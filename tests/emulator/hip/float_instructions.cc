// Vector instructions on floating-point numbers. Those that the hardware only approximates, such as
// v_rcp and v_exp, give the host's result here.
#include <cmath>
#include <numbers>

#include "table.h"

namespace emulator {
namespace {

// The type in which the host computes a function of T.
template <class T>
using Host = std::conditional_t<sizeof(T) == 4, f32, f64>;

// These ignore a NaN, and take -0 to be less than +0.
template <class T>
T Least(T a, T b) {
  return a < b || b != b || (a == b && std::signbit(Host<T>(a))) ? a : b;
}
template <class T>
T Greatest(T a, T b) {
  return -Least<T>(-a, -b);
}
template <class T>
T Median(T a, T b, T c) {
  if (a != a || b != b || c != c) return Least(Least(a, b), c);
  return Greatest(Least(a, b), Least(Greatest(a, b), c));
}

// The number of x's bit in the mask of v_cmp_class.
template <class T>
int ClassOf(T x) {
  constexpr int kFraction = sizeof(T) == 2 ? 10 : sizeof(T) == 4 ? 23 : 52;
  const u64 magnitude = As<u64>(x) & ~(1ull << (8 * sizeof(T) - 1));
  if (x != x) return magnitude >> (kFraction - 1) & 1;
  const int rank = std::isinf(Host<T>(x)) ? 3 : magnitude >> kFraction ? 2 : magnitude ? 1 : 0;
  return std::signbit(Host<T>(x)) ? 5 - rank : 6 + rank;
}

template <class T>
int ExponentOf(T x) {
  int exponent = 0;
  if (std::isfinite(x)) std::frexp(x, &exponent);
  return exponent;
}

u32 Bfloat16(f32 x) {
  const u32 bits = As<u32>(x);
  return x != x ? bits >> 16 | 0x40 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

template <class T>
void AddFloats(Table &t, const std::string &type) {
  using H = Host<T>;
  using Count = std::conditional_t<sizeof(T) == 2, i16, i32>;
  constexpr u32 kNewer = sizeof(T) == 2 ? kKeepsHalf : 0;
  const auto both = [&](const std::string &name, auto function, u32 traits = 0) {
    t.Vector("v_" + name + type, function, traits);
    if (sizeof(T) < 8) t.Vector("v_pk_" + name + type, function, kPacked);
  };
  const auto fused = [](T a, T b, T c) { return T(std::fma(H(a), H(b), H(c))); };
  both("add", [](T a, T b) { return T(a + b); });
  both("mul", [](T a, T b) { return T(a * b); });
  both("min", [](T a, T b) { return Least(a, b); });
  both("max", [](T a, T b) { return Greatest(a, b); });
  both("fma", fused, kNewer);
  t.Vector("v_fmac" + type, fused, kNewer, "destination");
  t.Vector("v_floor" + type, [](T a) { return T(std::floor(H(a))); });
  t.Vector("v_ceil" + type, [](T a) { return T(std::ceil(H(a))); });
  t.Vector("v_trunc" + type, [](T a) { return T(std::trunc(H(a))); });
  t.Vector("v_rndne" + type, [](T a) { return T(std::nearbyint(H(a))); });
  t.Vector("v_fract" + type, [](T a) {
    const T fraction = T(H(a) - std::floor(H(a)));
    return fraction == 1 ? As<T>(As<u64>(fraction) - 1) : fraction;
  });
  t.Vector("v_rcp" + type, [](T a) { return T(1 / H(a)); });
  t.Vector("v_sqrt" + type, [](T a) { return T(std::sqrt(H(a))); });
  t.Vector("v_rsq" + type, [](T a) { return T(1 / std::sqrt(f64(a))); });
  t.Vector("v_ldexp" + type, [](T a, Count b) { return T(std::ldexp(H(a), b)); });
  t.Vector("v_frexp_mant" + type, [](T a) { return T(std::ldexp(H(a), -ExponentOf(H(a)))); });
  t.Vector((sizeof(T) == 2 ? "v_frexp_exp_i16" : "v_frexp_exp_i32") + type,
           [](T a) -> Count { return ExponentOf(H(a)); });
  t.Vector("v_cmp_class" + type, [](T a, u32 b) -> bool { return b >> ClassOf(a) & 1; });
  int outcomes = 0;
  for (const std::string name : {"f", "lt", "eq", "le", "gt", "lg", "ge", "o", "u", "nge", "nlg",
                                 "ngt", "nle", "neq", "nlt", "tru"}) {
    t.Vector(
        "v_cmp_" + name + type, [](T a, T b, u32 c) { return Compare(a, b, c); }, 0,
        std::to_string(outcomes++).c_str());
  }
  if constexpr (sizeof(T) < 8) {
    constexpr f64 kTurn = 2 * std::numbers::pi;
    t.Vector("v_sub" + type, [](T a, T b) { return T(a - b); });
    t.Vector("v_subrev" + type, [](T a, T b) { return T(b - a); });
    t.Vector("v_fmamk" + type, fused, kNewer);
    t.Vector("v_fmaak" + type, fused, kNewer);
    t.Vector("v_min3" + type, [](T a, T b, T c) { return Least(Least(a, b), c); }, kNewer);
    t.Vector("v_max3" + type, [](T a, T b, T c) { return Greatest(Greatest(a, b), c); }, kNewer);
    t.Vector("v_med3" + type, [](T a, T b, T c) { return Median(a, b, c); }, kNewer);
    t.Vector("v_exp" + type, [](T a) { return T(std::exp2(f64(a))); });
    t.Vector("v_log" + type, [](T a) { return T(std::log2(f64(a))); });
    t.Vector("v_sin" + type, [](T a) { return T(std::sin(kTurn * f64(a))); });
    t.Vector("v_cos" + type, [](T a) { return T(std::cos(kTurn * f64(a))); });
  }
}

// A division refines v_rcp with FMAs. Where they could leave the range of T, v_div_scale scales the
// numerator, the denominator or both, and its flag tells v_div_fmas to scale the quotient back.
//
// Two lines of the pseudocode cannot be right, since no quotient would come out: it scales a huge
// denominator up, and scales back by half as much. These rows do what makes the division exact.
template <class T, class Wider>
void AddDivision(Table &t, const std::string &type) {
  static constexpr int kScale = sizeof(T) == 4 ? 64 : 128, kFar = sizeof(T) == 4 ? 96 : 768;
  using Limits = std::numeric_limits<T>;
  t.Vector("v_div_scale" + type, [](T x, T denominator, T numerator) -> WithCarry<T> {
    const auto is_tiny = [](Wider value) { return std::abs(value) < Limits::min(); };
    const auto up_if = [&](bool chosen) { return chosen ? std::ldexp(x, kScale) : x; };
    const bool tiny_quotient = is_tiny(Wider(numerator) / denominator);
    if (numerator == 0 || denominator == 0) return {Limits::quiet_NaN(), false};
    if (ExponentOf(numerator) - ExponentOf(denominator) >= kFar)
      return {up_if(x == denominator), true};
    if (is_tiny(denominator)) return {up_if(true), false};
    if (is_tiny(1 / Wider(denominator))) {
      return {!tiny_quotient || x == denominator ? std::ldexp(x, -kScale) : x, tiny_quotient};
    }
    if (tiny_quotient) return {up_if(x == numerator), true};
    return {up_if(ExponentOf(numerator) < Limits::min_exponent + Limits::digits), false};
  });
  t.Vector(
      "v_div_fmas" + type,
      [](T a, T b, T c, bool scaled) -> T {
        if (!scaled) return std::fma(a, b, c);
        return std::ldexp(std::fma(Wider(a), Wider(b), Wider(c)),
                          std::abs(c) >= 2 ? kScale : -kScale);
      },
      0, "vcc");
  // It supplies the sign, and the results of zeros, infinities, NaNs, overflow and underflow.
  t.Vector("v_div_fixup" + type, [](T quotient, T denominator, T numerator) {
    const T exact = numerator / denominator;
    return exact == 0 || !std::isfinite(exact) ? exact : std::copysign(quotient, exact);
  });
}

void AddConversions(Table &t) {
  t.Vector("v_cvt_f32_f16", [](f16 a) -> f32 { return a; });
  t.Vector("v_cvt_f32_f64", [](f64 a) -> f32 { return a; });
  t.Vector("v_cvt_f32_i32", [](i32 a) -> f32 { return a; });
  t.Vector("v_cvt_f32_u32", [](u32 a) -> f32 { return a; });
  t.Vector("v_cvt_f64_f32", [](f32 a) -> f64 { return a; });
  t.Vector("v_cvt_f64_i32", [](i32 a) -> f64 { return a; });
  t.Vector("v_cvt_f64_u32", [](u32 a) -> f64 { return a; });
  t.Vector("v_cvt_f16_f32", [](f32 a) { return f16(a); });
  t.Vector("v_cvt_f16_i16", [](i16 a) { return f16(a); });
  t.Vector("v_cvt_f16_u16", [](u16 a) { return f16(a); });
  t.Vector("v_cvt_i32_f32", [](f32 a) { return Saturated<i32>(a); });
  t.Vector("v_cvt_u32_f32", [](f32 a) { return Saturated<u32>(a); });
  t.Vector("v_cvt_i32_f64", [](f64 a) { return Saturated<i32>(a); });
  t.Vector("v_cvt_u32_f64", [](f64 a) { return Saturated<u32>(a); });
  t.Vector("v_cvt_i16_f16", [](f16 a) { return Saturated<i16>(f32(a)); });
  t.Vector("v_cvt_u16_f16", [](f16 a) { return Saturated<u16>(f32(a)); });
  t.Vector("v_cvt_flr_i32_f32", [](f32 a) { return Saturated<i32>(std::floor(a)); });
  t.Vector("v_cvt_rpi_i32_f32", [](f32 a) { return Saturated<i32>(std::floor(a + 0.5)); });
  t.Vector("v_cvt_f32_ubyte0", [](u32 a) -> f32 { return u8(a); });
  t.Vector("v_cvt_f32_ubyte1", [](u32 a) -> f32 { return u8(a >> 8); });
  t.Vector("v_cvt_f32_ubyte2", [](u32 a) -> f32 { return u8(a >> 16); });
  t.Vector("v_cvt_f32_ubyte3", [](u32 a) -> f32 { return u8(a >> 24); });
  t.Vector("v_cvt_f32_bf16", [](u16 a) { return As<f32>(u32{a} << 16); });
  t.Vector("v_cvt_pk_bf16_f32", [](f32 a, f32 b) { return Bfloat16(a) | Bfloat16(b) << 16; });
  t.Vector("v_cvt_pk_f16_f32",
           [](f32 a, f32 b) { return As<u32>(f16(a)) | As<u32>(f16(b)) << 16; });
  t.Vector("v_pack_b32_f16", [](f16 a, f16 b) { return As<u32>(a) | As<u32>(b) << 16; });
}

}  // namespace

void AddFloatInstructions(Table &t) {
  AddFloats<f16>(t, "_f16");
  AddFloats<f32>(t, "_f32");
  AddFloats<f64>(t, "_f64");
  AddDivision<f32, f64>(t, "_f32");
  AddDivision<f64, long double>(t, "_f64");
  AddConversions(t);
  t.Vector("v_rcp_iflag_f32", [](f32 a) { return 1 / a; });
  // These round twice and flush subnormal numbers.
  const auto unfused = [](f32 a, f32 b, f32 c) {
    const auto flushed = [](f32 x) { return std::abs(x) < 0x1p-126f ? std::copysign(0.f, x) : x; };
    return flushed(flushed(flushed(a) * flushed(b)) + flushed(c));
  };
  for (const char *name : {"v_mad_f32", "v_madmk_f32", "v_madak_f32"}) t.Vector(name, unfused);
  t.Vector("v_mac_f32", unfused, 0, "destination");
  const auto to_half = [](f32 a, f32 b, f32 c) { return f16(std::fma(a, b, c)); };
  t.Vector("v_fma_mix_f32", [](f32 a, f32 b, f32 c) { return std::fma(a, b, c); }, kMixed);
  t.Vector("v_fma_mixlo_f16", to_half, kMixed | kKeepsHalf);
  t.Vector("v_fma_mixhi_f16", to_half, kMixed | kKeepsHalf | kHighHalf);
}

}  // namespace emulator
