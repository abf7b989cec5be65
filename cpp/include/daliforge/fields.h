// The members with which an operator's struct declares its inputs, arguments and outputs.
#pragma once

#include <daliforge/detail/definition.h>
#include <daliforge/errors.h>
#include <daliforge/random.h>

namespace daliforge {

// Marks an input or an argument that has no default and may be left out. `given` tells which.
constexpr struct Optional {
} kOptional;

// On arrays, an output with this mark becomes one array even if the inputs are lists. For a first
// input of any rank, it says that one array is a batch.
constexpr struct StackedMark {
} kStacked;

namespace detail {

template <class T, int Rank>
void NoteTensor(const Tensor<T, Rank> &tensor, Role role, unsigned traits, const char *name,
                const char *help, const Extras *extras = nullptr) {
  Note({role, traits, name, help, kDTypeOf<std::remove_const_t<T>>, Rank,
        static_cast<const TensorBase *>(&tensor), tensor.shape, tensor.stride, extras});
}

template <class T, int Rank, unsigned Traits>
struct InputField : Tensor<const T, Rank> {
  InputField(const char *name, const char *help) {
    NoteTensor(*this, Role::kInput, Traits | kRequired, name, help);
  }
  InputField(const char *name, Optional, const char *help) {
    NoteTensor(*this, Role::kInput, Traits, name, help);
  }
  InputField(const char *name, StackedMark, const char *help) : InputField(name, help) {
    Mark(kStacks);
  }
};

// Gives a tensor a shape with dense strides. `fixed_rank` is the rank in its type.
inline void SetShape(TensorBase &tensor, int fixed_rank, int64_t *shape, int64_t *stride,
                     Span<const int64_t> sides) {
  const int rank = static_cast<int>(sides.size);
  if (fixed_rank == kAnyRank ? rank > kMaxRank : rank != fixed_rank) {
    Refuse("an output or scratch memory of this operator cannot have %d dimensions", rank);
  }
  int64_t size = 1;
  for (int axis = rank - 1; axis >= 0; axis--) {
    const int64_t side = shape[axis] = sides[axis];
    stride[axis] = size;
    if (side < 0) Refuse("an output cannot have a side of %ld", side);
    if (1.0 * size * side >= 0x1p56) Refuse("an output would have too many elements");
    size *= side;
  }
  tensor.size = size;
  tensor.rank = rank;
  tensor.given = true;
}

template <class T, int Rank>
struct ResizableField : Tensor<T, Rank> {
  template <class... Side>
  void Resize(Side... side) {
    static_assert(Rank == kAnyRank || sizeof...(Side) == Rank,
                  "daliforge: give Resize one side for each dimension");
    const int64_t sides[] = {static_cast<int64_t>(side)..., 0};
    ResizeTo({sides, sizeof...(Side)});
  }
  void ResizeTo(Span<const int64_t> sides) {
    SetShape(*this, Rank, this->shape, this->stride, sides);
  }
  template <class Other>
  void ResizeLike(const Other &other) {
    ResizeTo({other.shape, other.rank});
  }

  // Every element starts with this value. Call it in Setup, after setting a `void` tensor's type.
  template <class From>
  void Fill(From value) {
    AsType(this->type, nullptr, [&](auto *null) {
      const auto element = Convert<std::remove_pointer_t<decltype(null)>>(value);
      __builtin_memcpy(&extras.fill, &element, sizeof element);
    });
    extras.filled = true;
  }

  Extras extras;
};

DType OneOfTypes(const char *name, DType type, std::initializer_list<DType> choices);

struct ArgumentBase {
  const char *name;
  bool given;  // by the caller, or by a default
  Lock lock = Lock::kNone;
};

template <class T>
constexpr bool kIsNumber =
    std::is_same_v<T, int> || std::is_same_v<T, float> || std::is_same_v<T, double>;

template <class T, int Count, unsigned Traits>
struct ArgumentField : ArgumentBase {
  static_assert(
      kIsNumber<T> || (Count == 1 && (std::is_same_v<T, int64_t> || std::is_same_v<T, bool> ||
                                      (std::is_same_v<T, DType> && !Traits))),
      "daliforge: an argument is a bool, an int64_t, a DType, or one or more of int, float or "
      "double, as in Argument<float, 3>; kOptional in place of a default makes it optional");

  T values[Count] = {};

  ArgumentField(const char *name, const char *help) : ArgumentBase{name, false} {
    NoteAs(kRequired, help);
  }
  ArgumentField(const char *name, Optional, const char *help) : ArgumentBase{name, false} {
    NoteAs(0, help);
  }
  ArgumentField(const char *name, T all, const char *help) : ArgumentBase{name, true} {
    for (T &value : values) value = all;
    NoteAs(0, help);
  }
  template <int Given>
  ArgumentField(const char *name, const T (&each)[Given], const char *help)
      : ArgumentBase{name, true} {
    static_assert(Given == Count, "daliforge: a default needs as many values as its argument");
    for (int i = 0; i < Count; i++) values[i] = each[i];
    NoteAs(0, help);
  }

  DALIFORGE_INLINE T operator[](int64_t index) const {
    if constexpr (Traits & kPerSample) RequireKnown(lock);
    return values[index];
  }
  DALIFORGE_INLINE operator T() const {
    static_assert(Count == 1, "daliforge: this argument has several values, so index it");
    return (*this)[0];
  }

  // Refuses NaN and values outside [low, high], in a message that names the argument.
  const ArgumentField &Within(T low, T high) const {
    RequireKnown(lock);
    for (const T value : values) {
      if (!(value >= low && value <= high)) daliforge::Within(name, value, low, high);
    }
    return *this;
  }

  // For a DType. Refuses any other, in a message that names the argument.
  T OneOf(std::initializer_list<T> choices) const { return OneOfTypes(name, values[0], choices); }

 private:
  void NoteAs(unsigned traits, const char *help) const {
    if (std::is_same_v<T, DType>) traits |= kNamesType;
    Note({Role::kArgument, Traits | traits, name, help, kDTypeOf<T>, Count,
          static_cast<const ArgumentBase *>(this), values, nullptr});
  }
};

}  // namespace detail

// A sample on the device where the operator runs. Setup may read its shape, but not its elements.
template <class T, int Rank = kAnyRank>
using Input = detail::InputField<T, Rank, 0>;

// A sample that stays on the host, such as an encoded file. Setup, RunCpu and RunGpu read it there,
// and it is uploaded for the functions that the kit runs on the GPU.
template <class T, int Rank = kAnyRank>
using HostInput = detail::InputField<T, Rank, detail::kOnHost>;

// A dense result. Setup gives it a shape, and a `type` if `T` is void.
template <class T, int Rank = kAnyRank>
struct Output : detail::ResizableField<T, Rank> {
  Output(const char *name, const char *help) {
    detail::NoteTensor(*this, detail::Role::kOutput, 0, name, help, &this->extras);
  }
  Output(const char *name, StackedMark, const char *help) : Output(name, help) {
    detail::Mark(detail::kStacks);
  }

  // As Resize, but the first side is only an upper bound, and Keep gives its true length.
  template <class... Side>
  void ResizeAtMost(int64_t rows, Side... side) {
    this->Resize(rows, side...);
    this->extras.bounded = true;
  }

  // Any one thread calls this, on either device. Without a call, all rows are kept.
  DALIFORGE_INLINE void Keep(int64_t rows) const {
#if !DALIFORGE_ON_GPU
    if (!this->extras.kept) Refuse("Keep needs ResizeAtMost in Setup, and is called after Setup");
#endif
    if (this->extras.kept) *this->extras.kept = rows;
  }
};

// Working memory for one sample, with no set content. Setup gives it a shape.
template <class T, int Rank = 1>
struct Scratch : detail::ResizableField<T, Rank> {
  Scratch() {
    detail::NoteTensor(*this, detail::Role::kScratch, 0, "scratch memory", "", &this->extras);
  }
};

// `Count` numbers that are the same for all samples.
template <class T, int Count = 1>
using Argument = detail::ArgumentField<T, Count, 0>;

// `Count` numbers that the caller gives either once or for each sample.
template <class T, int Count = 1>
using PerSample = detail::ArgumentField<T, Count, detail::kPerSample>;

// From 0 to `Most` numbers that are the same for all samples.
template <class T, int Most>
struct List : detail::ArgumentBase {
  static_assert(detail::kIsNumber<T> && Most > 0, "daliforge: a List holds int, float or double");

  T values[Most] = {};
  int size = 0;

  List(const char *name, const char *help) : List(name, kOptional, help) {
    detail::Mark(detail::kRequired);
  }
  List(const char *name, Optional, const char *help) : ArgumentBase{name, false} {
    detail::Note({detail::Role::kArgument, detail::kList, name, help, kDTypeOf<T>, Most,
                  static_cast<const ArgumentBase *>(this), values, &size});
  }
  template <int Given>
  List(const char *name, const T (&each)[Given], const char *help) : List(name, kOptional, help) {
    static_assert(Given <= Most, "daliforge: a List's default has more values than it may hold");
    for (given = true; size < Given; size++) values[size] = each[size];
  }

  DALIFORGE_INLINE T operator[](int64_t index) const { return values[index]; }
  DALIFORGE_INLINE const T *begin() const { return values; }
  DALIFORGE_INLINE const T *end() const { return values + size; }

  const List &Within(T low, T high) const {
    for (const T value : *this) daliforge::Within(name, value, low, high);
    return *this;
  }
};

// An optional argument that the wrappers leave out. DALI's own `fn` still takes it.
template <class Field>
struct PrivateArgument : Field {
  using Field::Field;

 private:
  bool marked_ = (detail::Mark(detail::kHidden), true);
};

// A string argument. Only the host can read it.
struct Text : detail::ArgumentBase {
  const char *value;

  Text(const char *name, const char *help) : Text(name, nullptr, help) {}
  Text(const char *name, const char *fallback, const char *help)
      : ArgumentBase{name, fallback != nullptr}, value(fallback) {
    detail::Note({detail::Role::kText, fallback ? 0u : detail::kRequired, name, help,
                  DType::kUnknown, 1, static_cast<const ArgumentBase *>(this), &value, nullptr});
  }

  // The position of the value among `choices`. Any other value is refused.
  int OneOf(std::initializer_list<const char *> choices) const {
    return daliforge::OneOf(name, value, choices);
  }
};

// Makes an operator random: it gains the arguments `seed` and `key`, and a checkpoint state.
struct Random {
  int64_t seed = 0, key = 0;
  Generator generator;
  detail::Lock lock = detail::Lock::kNone;

  Random() {
    detail::Note({detail::Role::kRandom, 0, "key", "", DType::kInt64, 1, this, nullptr, nullptr});
  }

  // Each call starts the same sequence again, so all threads of a sample see the same numbers.
  DALIFORGE_INLINE Generator ForSample() const {
    detail::RequireKnown(lock);
    return generator;
  }
  DALIFORGE_INLINE Generator ForElement(int64_t index) const { return ForSample().Fork(index); }
};

}  // namespace daliforge
