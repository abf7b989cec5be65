// An operator for each thing that the kit offers beyond the masked crop.
#include <daliforge/operator.h>

#include <algorithm>
#include <cstring>
#include <vector>

namespace features {

using namespace daliforge;

// Random numbers for a sample and for its elements, any rank, float16, and no Setup.
template <class T>
struct AddNoise {
  Input<T> values{"values", "Any shape."};
  PerSample<float> sigma{"sigma", 1.0f, "The noise's standard deviation."};
  Argument<bool> shift{"shift", false, "Whether to add one number from [0, 1) to all values."};
  Random random;
  Output<T> output{"noisy", "The same shape."};

  DALIFORGE_HOST_DEVICE float Element(int64_t i) const {
    const float offset = shift ? random.ForSample().Uniform() : 0;
    return values[i] + sigma * random.ForElement(i).Normal() + offset;
  }
};
DALIFORGE_OPERATOR(AddNoise, "Adds \"normal\" noise.", float, Half);

// Work for each sample, scratch memory, an optional input and two outputs.
struct RowSums {
  Input<int32_t, 2> table{"table", "Rows and columns."};
  Input<int32_t, 1> weights{"weights", kOptional, "One for each column."};
  Scratch<int64_t> sums;
  Output<int64_t, 1> reversed{"reversed", "The sum of each row, the last row first."};
  Output<int64_t, 0> largest{"largest", "The largest sum."};

  void Setup() {
    Require(table.shape[0] > 0, "table needs a row");
    Require(!weights.given || weights.size == table.shape[1], "weights must match the columns");
    sums.Resize(table.shape[0]);
    reversed.Resize(table.shape[0]);
    largest.Resize();
  }

  DALIFORGE_HOST_DEVICE void Sample(Threads threads) const {
    for (int64_t y = threads.index; y < sums.size; y += threads.count) {
      sums(y) = 0;
      for (int x = 0; x < table.shape[1]; x++)
        sums(y) += table(y, x) * (weights.given ? weights(x) : 1);
    }
    threads.Sync();
    for (int64_t y = threads.index; y < sums.size; y += threads.count)
      reversed(y) = sums(sums.size - 1 - y);
    if (threads.index != 0) return;
    largest() = sums(0);
    for (int64_t y = 1; y < sums.size; y++) largest() = std::max(largest(), sums(y));
  }
};
DALIFORGE_OPERATOR(RowSums, "Sums each row.");

// An Element that writes its outputs itself.
struct SplitSigns {
  Input<int16_t, 2> values{"values", "Rows and columns."};
  Output<int16_t, 2> output{"magnitudes", "The absolute values."};
  Output<bool, 2> negative{"negative", "Where the values are below zero."};

  DALIFORGE_HOST_DEVICE void Element(int y, int x) const {
    negative(y, x) = values(y, x) < 0;
    output(y, x) = negative(y, x) ? -values(y, x) : values(y, x);
  }
};
DALIFORGE_OPERATOR(SplitSigns, "Separates signs from magnitudes.");

struct Run {
  uint8_t *start;
  int count, value;
};

__global__ void FillRuns(const Run *runs) {
  const Run run = runs[blockIdx.x];
  for (int i = threadIdx.x; i < run.count; i += blockDim.x) run.start[i] = run.value;
}

// A decoder: bytes on the host, a shape that depends on them, a State and a hand-written kernel.
struct DecodeRuns {
  HostInput<uint8_t, 1> files{"files", "Pairs of a count and a value."};
  Text order{"order", "count-first", "'count-first' or 'value-first'."};
  Output<uint8_t, 1> output{"decoded", "Each value, repeated."};

  struct State {
    explicit State(const DecodeRuns &given)
        : count_at(given.order.OneOf({"count-first", "value-first"})) {}
    int count_at;
  };

  void Setup(const State &state) {
    Require(files.size % 2 == 0, "the file is cut short");
    int64_t size = 0;
    for (int64_t i = state.count_at; i < files.size; i += 2) size += files(i);
    output.Resize(size);
    output.layout = "W";
  }

  static std::vector<Run> RunsOf(Span<const DecodeRuns> samples, const State &state) {
    std::vector<Run> runs;
    for (const DecodeRuns &one : samples) {
      uint8_t *start = one.output.data();
      for (int64_t i = 0; i < one.files.size; i += 2, start += runs.back().count) {
        runs.push_back({start, one.files(i + state.count_at), one.files(i + 1 - state.count_at)});
      }
    }
    return runs;
  }

  static void RunCpu(Span<const DecodeRuns> samples, Cpu &cpu, State &state) {
    const std::vector<Run> runs = RunsOf(samples, state);
    cpu.ForEach(runs.size(),
                [&](int64_t i) { std::fill_n(runs[i].start, runs[i].count, runs[i].value); });
  }

  static void RunGpu(Span<const DecodeRuns> samples, Gpu &gpu, State &state) {
    const std::vector<Run> runs = RunsOf(samples, state);
    if (runs.empty()) return;
    const Run *uploaded = gpu.Upload(Span<const Run>{runs.data(), int64_t(runs.size())});
    FillRuns<<<runs.size(), 64, 0, gpu.stream()>>>(uploaded);
  }
};
DALIFORGE_OPERATOR(DecodeRuns, "Decodes run lengths.");

}  // namespace features
