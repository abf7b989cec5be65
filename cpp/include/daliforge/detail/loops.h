// The loops and kernels that call an operator's Element, Sample or ReducePart function.
#pragma once

#include <daliforge/devices.h>
#include <daliforge/tensor.h>

#include <utility>

namespace daliforge::detail {

template <class Function>
struct Signature {
  static constexpr bool kValid = false;
  static constexpr int kIndices = 1;
};

template <class R, class Op, class... Index>
struct Signature<R (Op::*)(Index...) const> {
  static constexpr bool kValid = sizeof...(Index) > 0 && (std::is_integral_v<Index> && ...);
  static constexpr int kIndices = sizeof...(Index);
  using Result = R;
};

template <class R, class Op, class... Index>
struct Signature<R (Op::*)(Index...) const noexcept> : Signature<R (Op::*)(Index...) const> {};

template <class Op>
using ElementSignature = Signature<decltype(&Op::Element)>;

template <class Op>
using OutputValue = typename decltype(Op::output)::Value;

// The indices of a position in the output. With one index, that is the position itself.
template <int N>
struct Cursor {
  int64_t at[N];

  template <class Integer>
  DALIFORGE_INLINE void Seek(Integer position, const int64_t *shape) {
    DALIFORGE_UNROLL
    for (int axis = N - 1; axis > 0; axis--) {
      const Integer side = static_cast<Integer>(shape[axis]), rest = position / side;
      at[axis] = position - rest * side;
      position = rest;
    }
    at[0] = position;
  }

  // Carries over into the outer indices if the last one has reached its end.
  DALIFORGE_INLINE void Carry(const int64_t *shape) {
    DALIFORGE_UNROLL
    for (int axis = N - 1; axis > 0; axis--) {
      const bool full = at[axis] == shape[axis];
      at[axis] = full ? 0 : at[axis];
      at[axis - 1] += full;
    }
  }
};

template <class Op, class... Index>
DALIFORGE_INLINE void RunElement(const Op &op, [[maybe_unused]] int64_t position, Index... index) {
  if constexpr (std::is_void_v<typename ElementSignature<Op>::Result>) {
    op.Element(index...);
  } else if constexpr (std::is_void_v<OutputValue<Op>>) {
    op.output.Set(position, op.Element(index...));
  } else {
    static_cast<OutputValue<Op> *>(op.output.address)[position] = op.Element(index...);
  }
}

// An operator is copied first, so that the compiler knows that no store changes it.
template <class Op, size_t... Axis>
void RunElements(const Op op, int64_t position, int64_t end, std::index_sequence<Axis...>) {
  constexpr int kLast = sizeof...(Axis) - 1;
  Cursor<kLast + 1> cursor;
  cursor.Seek(position, op.output.shape);
  for (int64_t &last = cursor.at[kLast]; position < end; cursor.Carry(op.output.shape)) {
    const int64_t stop = kLast ? Min(end, position + op.output.shape[kLast] - last) : end;
    for (; position < stop; position++, last++) {
      RunElement(op, position, cursor.at[Axis]...);
    }
  }
}

// Calls work(op, first, end). Large samples are cut, so that a small batch still uses all threads.
template <class Op, class Size, class Work>
void ForEachPart(Span<const Op> samples, Cpu &cpu, const Size &size_of, const Work &work) {
  constexpr int64_t kPart = 1 << 18;
  int64_t largest = 0;
  for (const Op &op : samples) largest = Max(largest, size_of(op));
  const int64_t parts = Min(DivideUp(largest, kPart), DivideUp<int64_t>(256, samples.size));
  cpu.ForEach(samples.size * parts, [&](int64_t task) {
    const Op &op = samples[task / parts];
    const int64_t size = size_of(op), step = Max(kPart, DivideUp(size, parts));
    const int64_t first = task % parts * step;
    if (first < size) work(op, first, Min(first + step, size));
  });
}

template <class Op>
void RunElementsOnCpu(Span<const Op> samples, Cpu &cpu) {
  ForEachPart(
      samples, cpu, [](const Op &op) { return op.output.size; },
      [](const Op &op, int64_t first, int64_t end) {
        RunElements(op, first, end, std::make_index_sequence<ElementSignature<Op>::kIndices>());
      });
}

// The size of the tensor at this offset in the struct.
template <class Op>
DALIFORGE_INLINE int64_t SizeAt(const Op &op, size_t offset) {
  return reinterpret_cast<const TensorBase *>(reinterpret_cast<const char *>(&op) + offset)->size;
}

template <class Op>
void RunPartsOnCpu(Span<const Op> samples, Cpu &cpu, size_t input) {
  ForEachPart(
      samples, cpu, [&](const Op &op) { return SizeAt(op, input); },
      [](const Op &op, int64_t first, int64_t end) { op.ReducePart(Threads{0, 1}, first, end); });
}

#if DALIFORGE_GPU_COMPILER

constexpr int kBlockThreads = 256;
constexpr int64_t kGpuPart = 64 * kBlockThreads;

// A thread takes a word's worth of consecutive elements, for which it divides only once.
template <class Op>
constexpr int kRun = std::is_void_v<OutputValue<Op>> ? 1
                                                     : (3 + SizeOf(kDTypeOf<OutputValue<Op>>)) /
                                                           SizeOf(kDTypeOf<OutputValue<Op>>);

// blockIdx.x is the sample, and blockIdx.y shares its elements out.
template <class Op, int Run, size_t... Axis>
__global__ void __launch_bounds__(kBlockThreads) ElementKernel(const Op *__restrict__ samples) {
  constexpr int kLast = sizeof...(Axis) - 1;
  const Op &op = samples[blockIdx.x];
  const int64_t size = op.output.size, step = int64_t{gridDim.y} * kBlockThreads * Run;
#pragma unroll 1
  for (int64_t first = (int64_t{blockIdx.y} * kBlockThreads + threadIdx.x) * Run; first < size;
       first += step) {
    Cursor<kLast + 1> cursor;
    if (size >> 32) {
      cursor.Seek(first, op.output.shape);
    } else {
      cursor.Seek(static_cast<uint32_t>(first), op.output.shape);
    }
#pragma unroll
    for (int i = 0; i < Run; i++) {
      if (first + i >= size) break;
      RunElement(op, first + i, cursor.at[Axis]...);
      cursor.at[kLast]++;
      cursor.Carry(op.output.shape);
    }
  }
}

// It has few enough blocks that those of small samples beside a huge one cost little.
inline dim3 GridFor(int64_t samples, int64_t largest, int64_t for_each_block) {
  const int64_t most = Clamp<int64_t>((1 << 18) / samples, 64, 65535);
  return dim3(samples, Min(DivideUp(largest, for_each_block), most));
}

template <class Op, size_t... Axis>
void RunElementsOnGpu(Span<const Op> samples, const Op *uploaded, Gpu &gpu,
                      std::index_sequence<Axis...>) {
  int64_t largest = 0;
  for (const Op &op : samples) largest = Max(largest, op.output.size);
  if (largest == 0) return;
  const dim3 grid = GridFor(samples.size, largest, 4 * kBlockThreads * kRun<Op>);
  ElementKernel<Op, kRun<Op>, Axis...><<<grid, kBlockThreads, 0, gpu.stream()>>>(uploaded);
}

template <class Op>
__global__ void __launch_bounds__(kBlockThreads) SampleKernel(const Op *__restrict__ samples) {
  samples[blockIdx.x].Sample(Threads{static_cast<int>(threadIdx.x), kBlockThreads});
}

template <class Op>
__global__ void __launch_bounds__(kBlockThreads)
    PartKernel(const Op *__restrict__ samples, size_t input) {
  const Op &op = samples[blockIdx.x];
  const int64_t size = SizeAt(op, input), step = Max(kGpuPart, DivideUp<int64_t>(size, gridDim.y));
  const int64_t first = blockIdx.y * step;
  if (first < size)
    op.ReducePart(Threads{static_cast<int>(threadIdx.x), kBlockThreads}, first,
                  Min(first + step, size));
}

template <class Op>
void RunPartsOnGpu(Span<const Op> samples, const Op *uploaded, Gpu &gpu, size_t input) {
  int64_t largest = 0;
  for (const Op &op : samples) largest = Max(largest, SizeAt(op, input));
  if (largest == 0) return;
  PartKernel<Op><<<GridFor(samples.size, largest, kGpuPart), kBlockThreads, 0, gpu.stream()>>>(
      uploaded, input);
}

#endif

}  // namespace daliforge::detail
