// Finds out which functions an operator's struct has, checks them, and erases its type.
#pragma once

#include <daliforge/detail/definition.h>
#include <daliforge/detail/loops.h>

#include <new>

namespace daliforge::detail {

template <class Void, template <class> class Expression, class Op>
struct Detect : std::false_type {};
template <template <class> class Expression, class Op>
struct Detect<std::void_t<Expression<Op>>, Expression, Op> : std::true_type {};
template <template <class> class Expression, class Op>
constexpr bool kHas = Detect<void, Expression, Op>::value;

template <class Op>
using StateType = typename Op::State;
template <class Op>
using OutputMember = decltype(std::declval<Op>().output.ResizeTo({}));
template <class Op>
using SetupMember = decltype(&Op::Setup);
template <class Op>
using ElementMember = decltype(&Op::Element);
template <class Op>
using SampleMember = decltype(&Op::Sample);
template <class Op>
using RunCpuMember = decltype(&Op::RunCpu);
template <class Op>
using RunGpuMember = decltype(&Op::RunGpu);

// Whether `Function` takes the operator's state after its other arguments.
template <class Op, class Function, class... Arguments>
constexpr bool TakesState() {
  if constexpr (kHas<StateType, Op>) {
    return std::is_invocable_v<Function, Arguments..., typename Op::State &>;
  } else {
    return false;
  }
}

template <class Op>
void Setup(void *sample, [[maybe_unused]] void *state) {
  if constexpr (TakesState<Op, SetupMember<Op>, Op &>()) {
    static_cast<Op *>(sample)->Setup(*static_cast<typename Op::State *>(state));
  } else if constexpr (std::is_invocable_v<SetupMember<Op>, Op &>) {
    static_cast<Op *>(sample)->Setup();
  } else {
    static_assert(!sizeof(Op), "daliforge: write `void Setup()` or `void Setup(State &)`");
  }
}

template <class Op, class Function, class Device>
void RunBatch(Function function, Span<const Op> samples, Device &device,
              [[maybe_unused]] void *state) {
  if constexpr (TakesState<Op, Function, Span<const Op>, Device &>()) {
    function(samples, device, *static_cast<typename Op::State *>(state));
  } else if constexpr (std::is_invocable_v<Function, Span<const Op>, Device &>) {
    function(samples, device);
  } else {
    static_assert(!sizeof(Op),
                  "daliforge: write `static void RunCpu(Span<const Op>, Cpu &)`, and RunGpu with "
                  "`Gpu &`; either may also take `State &`");
  }
}

template <class Op>
constexpr bool HasSoundElement() {
  if constexpr (!kHas<ElementMember, Op>) {
    return false;
  } else if constexpr (!ElementSignature<Op>::kValid) {
    static_assert(!sizeof(Op), "daliforge: Element must be const, and take integer indices");
    return false;
  } else if constexpr (!kHas<OutputMember, Op>) {
    static_assert(!sizeof(Op), "daliforge: Element needs an Output member named `output`");
    return false;
  } else {
    constexpr int kIndices = ElementSignature<Op>::kIndices;
    constexpr bool kFits = kIndices == 1 || kIndices == decltype(Op::output)::kRank;
    constexpr bool kTyped = !std::is_void_v<typename decltype(Op::output)::Value>;
    static_assert(kFits, "daliforge: Element takes one index, or one for each axis of `output`");
    static_assert(kTyped, "daliforge: Element needs an `output` whose type is not void");
    return kFits && kTyped;
  }
}

template <class Op>
constexpr bool HasSoundSample() {
  if constexpr (kHas<SampleMember, Op>) {
    constexpr bool kFits = std::is_invocable_v<SampleMember<Op>, const Op &, Threads>;
    static_assert(kFits, "daliforge: write `void Sample(Threads threads) const`");
    return kFits;
  } else {
    return false;
  }
}

template <class Op>
void RunCpu(const void *data, int64_t count, Cpu &cpu, [[maybe_unused]] void *state) {
  const Span<const Op> samples{static_cast<const Op *>(data), count};
  if constexpr (kHas<RunCpuMember, Op>) {
    RunBatch(&Op::RunCpu, samples, cpu, state);
  } else if constexpr (HasSoundElement<Op>()) {
    RunElementsOnCpu(samples, cpu);
  } else if constexpr (HasSoundSample<Op>()) {
    cpu.ForEach(count, [&](int64_t i) { samples[i].Sample(Threads{0, 1}); });
  }
}

template <class Op>
void RunGpu(const void *data, int64_t count, Gpu &gpu, [[maybe_unused]] void *state) {
  const Span<const Op> samples{static_cast<const Op *>(data), count};
  if constexpr (kHas<RunGpuMember, Op>) {
    RunBatch(&Op::RunGpu, samples, gpu, state);
#if DALIFORGE_GPU_COMPILER
  } else if constexpr (HasSoundElement<Op>()) {
    RunElementsOnGpu(samples, gpu, std::make_index_sequence<ElementSignature<Op>::kIndices>());
  } else if constexpr (HasSoundSample<Op>()) {
    RunSamplesOnGpu(samples, gpu);
#endif
  }
}

template <class Op>
Functions Erase() {
  constexpr bool kElement = kHas<ElementMember, Op>, kSample = kHas<SampleMember, Op>;
  static_assert(kElement || kSample || kHas<RunCpuMember, Op>,
                "daliforge: an operator needs a public Element, Sample or RunCpu function");
  static_assert(!(kElement && kSample), "daliforge: write either Element or Sample, not both");
  static_assert(std::is_trivially_copyable_v<Op> && alignof(Op) <= 16,
                "daliforge: an operator is copied to the GPU as bytes; keep containers in State");

  Functions functions{};
  functions.size = sizeof(Op);
  if constexpr (std::is_default_constructible_v<Op>) {
    functions.construct = [](void *sample) { new (sample) Op(); };
  } else {
    static_assert(!sizeof(Op), "daliforge: give each field its {\"name\", \"help\"}");
  }
  if constexpr (kHas<StateType, Op>) {
    using State = typename Op::State;
    functions.make_state = []([[maybe_unused]] const void *arguments) -> void * {
      if constexpr (std::is_constructible_v<State, const Op &>) {
        return new State(*static_cast<const Op *>(arguments));
      } else {
        return new State();
      }
    };
    functions.free_state = [](void *state) { delete static_cast<State *>(state); };
  }
  if constexpr (kHas<SetupMember, Op>) functions.setup = Setup<Op>;
  functions.run_cpu = RunCpu<Op>;
  if constexpr (kHas<RunGpuMember, Op> || (DALIFORGE_GPU_COMPILER && (kElement || kSample))) {
    functions.run_gpu = RunGpu<Op>;
  }
  return functions;
}

template <class Op>
bool DeclareStruct(const Declaration &declaration) {
  const Functions functions = Erase<Op>();
  return Declare(declaration, {&functions, 1});
}

template <template <class> class Op, class... Type>
bool DeclareStruct(const Declaration &declaration) {
  static_assert(sizeof...(Type) > 0, "daliforge: list a template's element types after its help");
  const Functions functions[] = {Erase<Op<Type>>()..., {}};
  return Declare(declaration, {functions, sizeof...(Type)});
}

}  // namespace daliforge::detail
