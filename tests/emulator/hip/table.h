// The table of instructions. Most rows are a name and a function, whose signature gives the types
// of the operands. They follow the pseudocode in AMD's CDNA instruction set manuals.
#pragma once

#include <algorithm>
#include <limits>
#include <type_traits>
#include <utility>

#include "wave.h"

namespace emulator {

template <class T>
struct WithCarry {
  T value;
  bool carry;
};

template <class T>
constexpr bool kIsFloat = std::is_floating_point_v<T> || std::is_same_v<T, f16>;

// A vector instruction's `bool` is the lane's bit in a pair of scalar registers.
template <class T>
constexpr Type kTypeOf{kIsFloat<T>           ? Type::kFloat
                       : std::is_signed_v<T> ? Type::kSigned
                                             : Type::kUnsigned,
                       8 * sizeof(T)};
template <>
inline constexpr Type kTypeOf<bool>{Type::kMask, 64};
template <>
inline constexpr Type kTypeOf<void>{};
template <class T>
constexpr Type kTypeOf<WithCarry<T>> = kTypeOf<T>;

constexpr Type k32 = kTypeOf<u32>, k64 = kTypeOf<u64>;
using In = const Instruction &;

template <class To, class From>
To Saturated(From value) {
  constexpr To kLeast = std::numeric_limits<To>::min(), kMost = std::numeric_limits<To>::max();
  return value != value          ? 0
         : value <= From(kLeast) ? kLeast
         : value >= From(kMost)  ? kMost
                                 : To(value);
}

// `width` bits from `offset` on, with the sign extended if T has one.
template <class T>
T Field(T value, u32 offset, u32 width) {
  const u32 unused = 8 * sizeof(T) - std::min<u32>(width, 8 * sizeof(T));
  return width ? T(value >> offset << unused) >> unused : 0;
}

inline u32 Reversed(u32 x) {
  x = (x & 0x55555555) << 1 | (x >> 1 & 0x55555555);
  x = (x & 0x33333333) << 2 | (x >> 2 & 0x33333333);
  return __builtin_bswap32((x & 0x0f0f0f0f) << 4 | (x >> 4 & 0x0f0f0f0f));
}

// The outcomes for which a comparison holds: 1 is less, 2 equal, 4 greater and 8 unordered.
template <class T>
bool Compare(T a, T b, u32 outcomes) {
  return outcomes & (a < b ? 1 : a == b ? 2 : a > b ? 4 : 8);
}

void RunVector(Wave &wave, const Instruction &instruction);
void RunScalar(Wave &wave, const Instruction &instruction);

class Table {
 public:
  static const Definition *Find(const std::string &name);

  Definition &Add(const std::string &name, Run run, Type result = {},
                  std::initializer_list<Type> sources = {}, u32 traits = 0,
                  const char *implied = "");

  // The function gives one lane's result.
  template <class Function>
  void Vector(const std::string &name, Function, u32 traits = 0, const char *implied = "") {
    AddVector(name, &Function::operator(), traits, implied);
  }

  // The function takes two sources and SCC. A source of type `Unused` is not in the instruction.
  using Unused = u8;
  template <class Function>
  void Scalar(const std::string &name, Function, u32 traits = 0, const char *implied = "") {
    AddScalar(name, &Function::operator(), traits, implied);
  }

 private:
  template <class T>
  static T Lane(const u32 *rows, int lane) {
    if constexpr (sizeof(T) == 8)
      return As<T>(rows[lane] | u64{rows[kLanes + lane]} << 32);
    else if constexpr (kIsFloat<T>)
      return As<T>(rows[lane]);
    else
      return T(rows[lane]);
  }

  template <class T>
  static void SetLane(u32 *rows, int lane, T value) {
    if constexpr (std::is_same_v<T, bool>) {
      rows[2 * kLanes + lane] = value;
    } else if constexpr (std::is_class_v<T>) {
      SetLane(rows, lane, value.value), SetLane(rows, lane, value.carry);
    } else if constexpr (sizeof(T) == 8) {
      rows[lane] = As<u64>(value), rows[kLanes + lane] = As<u64>(value) >> 32;
    } else {
      rows[lane] = As<std::conditional_t<sizeof(T) == 2, u16, u32>>(value);
    }
  }

  // It computes the inactive lanes too, so that the host's compiler can use vector instructions.
  template <class Function, class... Source>
  static void Loop(u32 *__restrict__ result, const u32 *const *sources) {
    [&]<size_t... Number>(std::index_sequence<Number...>) {
      const u32 *const rows[] = {sources[Number]...};
#pragma GCC ivdep
      for (int lane = 0; lane < kLanes; lane++) {
        SetLane(result, lane, Function()(Lane<Source>(rows[Number], lane)...));
      }
    }(std::index_sequence_for<Source...>());
  }

  template <class Function, class Result, class... Source>
  void AddVector(const std::string &name, Result (Function::*)(Source...) const, u32 traits,
                 const char *implied) {
    constexpr bool kOnlyMask = std::is_same_v<Result, bool>;
    if (kOnlyMask || std::is_class_v<Result>) traits |= kWritesMask;
    Add(name, RunVector, kOnlyMask ? Type{} : kTypeOf<Result>, {kTypeOf<Source>...}, traits,
        implied)
        .loop = Loop<Function, Source...>;
  }

  template <class Function, class Result, class A, class B>
  void AddScalar(const std::string &name, Result (Function::*)(A, B, bool &) const, u32 traits,
                 const char *implied) {
    Definition &added =
        Add(name, RunScalar, kTypeOf<Result>, {kTypeOf<A>, kTypeOf<B>}, traits, implied);
    if (std::is_same_v<B, Unused>) added.sources.pop_back();
    added.scalar = [](u64 a, u64 b, bool &scc) -> u64 {
      if constexpr (std::is_void_v<Result>)
        return Function()(a, b, scc), 0;
      else
        return std::make_unsigned_t<Result>(Function()(a, b, scc));
    };
  }

  std::map<std::string, Definition> rows_;
};

void AddScalarInstructions(Table &table);
void AddIntegerInstructions(Table &table);
void AddFloatInstructions(Table &table);
void AddMemoryInstructions(Table &table);

}  // namespace emulator
