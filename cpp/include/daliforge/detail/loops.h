// The loops and kernels that call an operator's Element or Sample function.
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

// An operator is copied first, so that the compiler knows that no store changes it.
template <class Op, size_t... Axis>
void RunElements(const Op op, int64_t position, int64_t end, std::index_sequence<Axis...>) {
  constexpr int kLast = sizeof...(Axis) - 1;
  Cursor<kLast + 1> cursor;
  cursor.Seek(position, op.output.shape);
  for (int64_t &last = cursor.at[kLast]; position < end; cursor.Carry(op.output.shape)) {
    const int64_t stop = kLast ? Min(end, position + op.output.shape[kLast] - last) : end;
    for (; position < stop; position++, last++) {
      if constexpr (std::is_void_v<typename ElementSignature<Op>::Result>) {
        op.Element(cursor.at[Axis]...);
      } else {
        op.output.data()[position] = op.Element(cursor.at[Axis]...);
      }
    }
  }
}

// Large samples are cut into parts, so that a small batch still uses all threads.
template <class Op>
void RunElementsOnCpu(Span<const Op> samples, Cpu &cpu) {
  constexpr int64_t kPart = 1 << 18;
  int64_t largest = 0;
  for (const Op &op : samples) largest = Max(largest, op.output.size);
  const int64_t parts = Min(DivideUp(largest, kPart), DivideUp<int64_t>(256, samples.size));
  cpu.ForEach(samples.size * parts, [&](int64_t task) {
    const Op &op = samples[task / parts];
    const int64_t step = Max(kPart, DivideUp(op.output.size, parts)), first = task % parts * step;
    if (first >= op.output.size) return;
    RunElements(op, first, Min(first + step, op.output.size),
                std::make_index_sequence<ElementSignature<Op>::kIndices>());
  });
}

#if DALIFORGE_GPU_COMPILER

constexpr int kBlockThreads = 256;

// A thread takes a word's worth of consecutive elements, for which it divides only once.
template <class Op>
constexpr int kRun = (3 + sizeof(OutputValue<Op>)) / sizeof(OutputValue<Op>);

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
      if constexpr (std::is_void_v<typename ElementSignature<Op>::Result>) {
        op.Element(cursor.at[Axis]...);
      } else {
        op.output.data()[first + i] = op.Element(cursor.at[Axis]...);
      }
      cursor.at[kLast]++;
      cursor.Carry(op.output.shape);
    }
  }
}

template <class Op, size_t... Axis>
void RunElementsOnGpu(Span<const Op> samples, Gpu &gpu, std::index_sequence<Axis...>) {
  int64_t largest = 0;
  for (const Op &op : samples) largest = Max(largest, op.output.size);
  if (largest == 0) return;
  // Few enough that the blocks of small samples beside a huge one cost little.
  const int64_t most = Clamp<int64_t>((1 << 18) / samples.size, 64, 65535);
  const int64_t blocks = Min(DivideUp<int64_t>(largest, 4 * kBlockThreads * kRun<Op>), most);
  const dim3 grid(samples.size, blocks);
  const Op *uploaded = gpu.Upload(samples);
  ElementKernel<Op, kRun<Op>, Axis...><<<grid, kBlockThreads, 0, gpu.stream()>>>(uploaded);
}

template <class Op>
__global__ void __launch_bounds__(kBlockThreads) SampleKernel(const Op *__restrict__ samples) {
  samples[blockIdx.x].Sample(Threads{static_cast<int>(threadIdx.x), kBlockThreads});
}

template <class Op>
void RunSamplesOnGpu(Span<const Op> samples, Gpu &gpu) {
  const Op *uploaded = gpu.Upload(samples);
  SampleKernel<Op><<<samples.size, kBlockThreads, 0, gpu.stream()>>>(uploaded);
}

#endif

}  // namespace daliforge::detail
