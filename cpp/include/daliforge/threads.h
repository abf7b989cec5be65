// How the threads of a sample work together. The same source serves the CPU, CUDA and HIP.
#pragma once

#include <daliforge/portable.h>

#include <type_traits>

namespace daliforge {

// The threads that share one sample: a block on the GPU, and a single thread on the CPU.
//
// All of them must make each call. The values pass through shared memory, so the width of a wave
// does not matter.
struct Threads {
  int index, count;

  // Waits until all of them are here, and makes their writes visible to each other.
  DALIFORGE_INLINE void Sync() const {
#if DALIFORGE_ON_GPU
    __syncthreads();
#endif
  }

  template <class T>
  DALIFORGE_INLINE T Sum(T value) const {
    return Reduce(value, [](T a, T b) -> T { return a + b; });
  }
  template <class T>
  DALIFORGE_INLINE T Min(T value) const {
    return Reduce(value, [](T a, T b) { return daliforge::Min(a, b); });
  }
  template <class T>
  DALIFORGE_INLINE T Max(T value) const {
    return Reduce(value, [](T a, T b) { return daliforge::Max(a, b); });
  }

  // The sum of the values of the threads before this one.
  template <class T>
  DALIFORGE_INLINE T ExclusiveSum([[maybe_unused]] T value) const {
    static_assert(!std::is_same_v<T, bool>, "daliforge: to count, convert each bool to an int");
#if DALIFORGE_ON_GPU
    T *const all = Shared<T>();
    for (int step = 1; step < 2 * count; step *= 2) {
      Sync();
      all[index] = value;
      Sync();
      if (index >= step) value = all[index - step] + value;
    }
    if (index) return all[index - 1];
#endif
    return T(0);
  }

 private:
#if DALIFORGE_ON_GPU
  template <class T>
  static DALIFORGE_INLINE T *Shared() {
    __shared__ T all[1024];  // the largest block
    return all;
  }
#endif

  template <class T, class Combine>
  DALIFORGE_INLINE T Reduce(T value, [[maybe_unused]] Combine combine) const {
    static_assert(!std::is_same_v<T, bool>, "daliforge: to count, convert each bool to an int");
#if DALIFORGE_ON_GPU
    T *const all = Shared<T>();
    Sync();  // The others may still be reading the last result.
    all[index] = value;
    for (int left = count, half; Sync(), left > 1; left = half) {
      half = DivideUp(left, 2);
      if (index + half < left) all[index] = combine(all[index], all[index + half]);
    }
    value = all[0];
#endif
    return value;
  }
};

namespace detail {

template <class T>
struct Same {
  using Type = T;
};

// Replaces `element` by change(element), and returns what it was.
template <class T, class Change>
DALIFORGE_INLINE T AtomicChange(T &element, Change change) {
  static_assert(std::is_arithmetic_v<T> && sizeof(T) >= 4,
                "daliforge: an atomic's element is a writable number of 32 or 64 bits");
  using Word = std::conditional_t<sizeof(T) == 4, unsigned, unsigned long long>;
  Word *const word = reinterpret_cast<Word *>(&element);
  for (Word seen = *static_cast<volatile Word *>(word), expected;;) {
    const Word wanted = BitCast<Word>(change(BitCast<T>(expected = seen)));
    if (wanted == expected) return BitCast<T>(expected);
#if DALIFORGE_ON_GPU
    seen = atomicCAS(word, expected, wanted);
#else
    seen = __sync_val_compare_and_swap(word, expected, wanted);
#endif
    if (seen == expected) return BitCast<T>(expected);
  }
}

}  // namespace detail

// Each of these returns what the element was before.
template <class T>
DALIFORGE_INLINE T AtomicAdd(T &element, typename detail::Same<T>::Type value) {
#if DALIFORGE_ON_GPU
  using Wide = unsigned long long;
  if constexpr (std::is_arithmetic_v<T> && sizeof(T) == 4)
    return atomicAdd(&element, value);
  else if constexpr (std::is_integral_v<T> && sizeof(T) == 8)
    return atomicAdd(reinterpret_cast<Wide *>(&element), Wide(value));
  else
#endif
    return detail::AtomicChange(element, [=](T old) -> T { return old + value; });
}

template <class T>
DALIFORGE_INLINE T AtomicMin(T &element, typename detail::Same<T>::Type value) {
  return detail::AtomicChange(element, [=](T old) { return Min(old, value); });
}

template <class T>
DALIFORGE_INLINE T AtomicMax(T &element, typename detail::Same<T>::Type value) {
  return detail::AtomicChange(element, [=](T old) { return Max(old, value); });
}

}  // namespace daliforge
