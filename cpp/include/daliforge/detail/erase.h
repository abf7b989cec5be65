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
using PartMember = decltype(&Op::ReducePart);
template <class Op>
using DrawsMember = decltype(&Op::State::Draws);
template <class Op>
using IndependenceMember = decltype(Op::kSamplesAreIndependent);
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
    static_assert(kFits, "daliforge: Element takes one index, or one for each axis of `output`");
    return kFits;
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
constexpr bool HasSoundPart() {
  if constexpr (kHas<PartMember, Op>) {
    constexpr bool kFits =
        std::is_invocable_v<PartMember<Op>, const Op &, Threads, int64_t, int64_t>;
    static_assert(
        kFits,
        "daliforge: write `void ReducePart(Threads threads, int64_t first, int64_t end) const`");
    return kFits;
  } else {
    return false;
  }
}

template <class Op>
void RunCpu(const Batch &batch, Cpu &cpu) {
  const Span<const Op> samples{static_cast<const Op *>(batch.samples), batch.count};
  if constexpr (kHas<RunCpuMember, Op>) {
    RunBatch(&Op::RunCpu, samples, cpu, batch.state);
  } else {
    if constexpr (HasSoundPart<Op>()) RunPartsOnCpu(samples, cpu, batch.first_input);
    if constexpr (HasSoundElement<Op>()) {
      RunElementsOnCpu(samples, cpu);
    } else if constexpr (HasSoundSample<Op>()) {
      cpu.ForEach(samples.size, [&](int64_t i) { samples[i].Sample(Threads{0, 1}); });
    }
  }
}

template <class Op>
void RunGpu(const Batch &batch, Gpu &gpu) {
  const Span<const Op> samples{static_cast<const Op *>(batch.samples), batch.count};
  if constexpr (kHas<RunGpuMember, Op>) {
    RunBatch(&Op::RunGpu, samples, gpu, batch.state);
  } else {
#if DALIFORGE_GPU_COMPILER
    const Op *uploaded = gpu.Upload(samples);
    if constexpr (HasSoundPart<Op>()) RunPartsOnGpu(samples, uploaded, gpu, batch.first_input);
    if constexpr (HasSoundElement<Op>()) {
      RunElementsOnGpu(samples, uploaded, gpu,
                       std::make_index_sequence<ElementSignature<Op>::kIndices>());
    } else if constexpr (HasSoundSample<Op>()) {
      SampleKernel<Op><<<samples.size, kBlockThreads, 0, gpu.stream()>>>(uploaded);
    }
#endif
  }
}

template <class Op>
Functions Erase() {
  constexpr bool kElement = kHas<ElementMember, Op>, kSample = kHas<SampleMember, Op>;
  constexpr bool kPortable = kElement || kSample || kHas<PartMember, Op>;
  static_assert(
      kPortable || kHas<RunCpuMember, Op>,
      "daliforge: an operator needs a public Element, Sample, ReducePart or RunCpu function");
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
  if constexpr (kHas<DrawsMember, Op>) {
    functions.draws = [](const void *state) -> bool {
      return static_cast<const StateType<Op> *>(state)->Draws();
    };
  }
  if constexpr (kHas<SetupMember, Op>) functions.setup = Setup<Op>;
  functions.run_cpu = RunCpu<Op>;
  if constexpr (kHas<IndependenceMember, Op>) {
    functions.samples_are_independent = Op::kSamplesAreIndependent;
  } else {
    functions.samples_are_independent = !kHas<RunCpuMember, Op> && !kHas<RunGpuMember, Op>;
  }
  if constexpr (kHas<RunGpuMember, Op> || (DALIFORGE_GPU_COMPILER && kPortable)) {
    functions.run_gpu = RunGpu<Op>;
    functions.uploads_host_inputs = !kHas<RunGpuMember, Op>;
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
