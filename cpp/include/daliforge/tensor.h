// A view of one sample, in host or device memory.
#pragma once

#include <daliforge/errors.h>
#include <daliforge/portable.h>
#include <math.h>

#include <type_traits>

namespace daliforge {

constexpr int kAnyRank = -1;
constexpr int kMaxRank = 6;

enum class DType : uint8_t {
  kUnknown,
  kBool,
  kUint8,
  kUint16,
  kUint32,
  kUint64,
  kInt8,
  kInt16,
  kInt32,
  kInt64,
  kFloat16,
  kFloat32,
  kFloat64,
  kBfloat16,
};

// kUnknown for `void`, and for a type that a tensor cannot hold.
template <class T>
constexpr DType kDTypeOf = std::is_same_v<T, bool>       ? DType::kBool
                           : std::is_same_v<T, uint8_t>  ? DType::kUint8
                           : std::is_same_v<T, uint16_t> ? DType::kUint16
                           : std::is_same_v<T, uint32_t> ? DType::kUint32
                           : std::is_same_v<T, uint64_t> ? DType::kUint64
                           : std::is_same_v<T, int8_t>   ? DType::kInt8
                           : std::is_same_v<T, int16_t>  ? DType::kInt16
                           : std::is_same_v<T, int32_t>  ? DType::kInt32
                           : std::is_same_v<T, int64_t>  ? DType::kInt64
                           : std::is_same_v<T, Half>     ? DType::kFloat16
                           : std::is_same_v<T, float>    ? DType::kFloat32
                           : std::is_same_v<T, double>   ? DType::kFloat64
                           : std::is_same_v<T, Bfloat16> ? DType::kBfloat16
                                                         : DType::kUnknown;

// NumPy's name for the type, such as "float32".
const char *NameOf(DType type);

constexpr int SizeOf(DType type) {
  constexpr int8_t kSizes[] = {1, 1, 1, 2, 4, 8, 1, 2, 4, 8, 2, 4, 8, 2};
  return kSizes[static_cast<int>(type)];
}

namespace detail {

// An integer type gets the nearest value that it can hold, ties to even, and 0 for NaN.
template <class To, class From>
DALIFORGE_INLINE To Convert(From value) {
  if constexpr (std::is_class_v<From>) {
    return Convert<To>(static_cast<float>(value));
  } else if constexpr (!std::is_integral_v<To> || std::is_same_v<To, bool>) {
    return static_cast<To>(value);
  } else {
    constexpr To kHigh = ~uint64_t{0} >> (64 - 8 * sizeof(To) + std::is_signed_v<To>);
    constexpr To kLow = std::is_signed_v<To> ? ~kHigh : 0;
    if constexpr (std::is_floating_point_v<From>) {
      if (!(value > kLow)) return value == value ? kLow : 0;
      return value >= static_cast<From>(kHigh) ? kHigh : static_cast<To>(rint(value));
    } else if (value > From{0}) {
      return Min<uint64_t>(value, kHigh);
    } else {
      return Max<int64_t>(value, kLow);
    }
  }
}

// Calls use(pointer) with `address` as a pointer to `type`.
template <class Use>
DALIFORGE_INLINE auto AsType(DType type, void *address, const Use &use) {
  switch (type) {  // clang-format off
    case DType::kBool: return use(static_cast<bool *>(address));
    case DType::kUint16: return use(static_cast<uint16_t *>(address));
    case DType::kUint32: return use(static_cast<uint32_t *>(address));
    case DType::kUint64: return use(static_cast<uint64_t *>(address));
    case DType::kInt8: return use(static_cast<int8_t *>(address));
    case DType::kInt16: return use(static_cast<int16_t *>(address));
    case DType::kInt32: return use(static_cast<int32_t *>(address));
    case DType::kInt64: return use(static_cast<int64_t *>(address));
    case DType::kFloat16: return use(static_cast<Half *>(address));
    case DType::kFloat32: return use(static_cast<float *>(address));
    case DType::kFloat64: return use(static_cast<double *>(address));
    case DType::kBfloat16: return use(static_cast<Bfloat16 *>(address));
    default: return use(static_cast<uint8_t *>(address));
  }  // clang-format on
}

// What the host may not touch in a tensor while Setup runs.
enum class Lock : uint8_t {
  kNone,
  kElements,  // They may be on the GPU, or not allocated yet.
  kData,      // Its values are not known, as under torch.compile.
};

[[noreturn]] void RefuseAccess(Lock lock) __attribute__((cold));

DALIFORGE_INLINE void RequireKnown([[maybe_unused]] Lock lock) {
#if !DALIFORGE_ON_GPU
  if (lock == Lock::kData) RefuseAccess(lock);
#endif
}

}  // namespace detail

// A letter for each dimension, such as "HWC". Arrays have none, so theirs is empty.
class Layout {
 public:
  Layout() = default;
  Layout(const char *letters) {
    for (int i = 0; letters[i]; i++) {
      if (i == kMaxRank) Refuse("the layout %s has more than %d dimensions", letters, kMaxRank);
      letters_ |= uint64_t{static_cast<uint8_t>(letters[i])} << 8 * i;
    }
  }

  bool empty() const { return letters_ == 0; }
  const char *c_str() const { return reinterpret_cast<const char *>(&letters_); }
  bool operator==(Layout other) const { return letters_ == other.letters_; }
  bool operator!=(Layout other) const { return letters_ != other.letters_; }

 private:
  uint64_t letters_ = 0;  // one word, as it is set and compared for each sample
};

// The part of a tensor that depends on neither its element type nor its rank.
struct TensorBase {
  void *address = nullptr;
  int64_t size = 0;  // the number of elements
  int rank = 0;
  DType type = DType::kUnknown;
  bool dense = true;  // the elements are consecutive, in row-major order
  bool given = false;
  detail::Lock lock = detail::Lock::kNone;
  Layout layout;
};

// `T` may be `void`, for a tensor whose type is known only when the operator runs.
template <class T, int Rank = kAnyRank>
struct Tensor : TensorBase {
  using Value = std::remove_const_t<T>;
  static constexpr int kRank = Rank;
  static constexpr int kCapacity = Rank == kAnyRank ? kMaxRank : Rank ? Rank : 1;

  static_assert(
      std::is_void_v<T> || kDTypeOf<Value> != DType::kUnknown,
      "daliforge: an element type is bool, [u]intN_t, Half, Bfloat16, float, double or void");
  static_assert(Rank >= kAnyRank && Rank <= kMaxRank, "daliforge: a rank is between 0 and 6");

  int64_t shape[kCapacity] = {};
  int64_t stride[kCapacity] = {};  // in elements; an array's may be zero or negative

  DALIFORGE_INLINE T *data() const {
    detail::RequireKnown(lock);
    return static_cast<T *>(address);
  }

  // The element with these indices.
  template <class... Index>
  DALIFORGE_INLINE auto &operator()(Index... index) const {
    static_assert(Rank == kAnyRank || sizeof...(Index) == Rank,
                  "daliforge: give a tensor one index for each dimension");
    [[maybe_unused]] int axis = 0;
    int64_t offset = 0;
    ((offset += index * stride[axis++]), ...);
    return Elements()[offset];
  }

  // The element at this position in row-major order, whatever the strides are.
  template <class Index>
  DALIFORGE_INLINE auto &operator[](Index position) const {
    return Elements()[dense ? position : OffsetOf(position)];
  }

  // Reads and writes an element of any type, also of a `void` tensor. Integers round and saturate.
  template <class As>
  DALIFORGE_INLINE As Get(int64_t position) const {
    const int64_t at = dense ? position : OffsetOf(position);
    return detail::AsType(type, const_cast<Value *>(Elements()),
                          [&](auto *all) { return detail::Convert<As>(all[at]); });
  }
  template <class From>
  DALIFORGE_INLINE void Set(int64_t position, From value) const {
    detail::AsType(type, Elements(), [&](auto *all) {
      all[position] = detail::Convert<std::remove_pointer_t<decltype(all)>>(value);
    });
  }

 private:
  DALIFORGE_INLINE T *Elements() const {
#if !DALIFORGE_ON_GPU
    if (lock != detail::Lock::kNone) detail::RefuseAccess(lock);
#endif
    return static_cast<T *>(address);
  }

  DALIFORGE_INLINE int64_t OffsetOf(int64_t position) const {
    int64_t offset = 0;
    for (int axis = rank - 1; axis >= 0; axis--) {
      offset += position % shape[axis] * stride[axis];
      position /= shape[axis];
    }
    return offset;
  }
};

}  // namespace daliforge
