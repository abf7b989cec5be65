// Operators that reduce, that choose a type, or whose results vary in length.
#include <daliforge/operator.h>

using namespace daliforge;

// A reduction over the whole GPU, and then a map to a type that the caller chooses.
struct Stretch {
  Input<void> values{"values", "Any shape and type."};
  Argument<DType> dtype{"dtype", kOptional, "By default, that of the values."};
  Argument<float> top{"top", 1, "What the largest value becomes. The smallest becomes 0."};
  Output<void> output{"stretched", "The same shape."};
  Scratch<float, 0> low, high;

  void Setup() {
    output.ResizeLike(values);
    low.Resize(), low.Fill(INFINITY);
    high.Resize(), high.Fill(-INFINITY);
  }

  DALIFORGE_HOST_DEVICE void ReducePart(Threads threads, int64_t first, int64_t end) const {
    float least = INFINITY, most = -INFINITY;
    for (int64_t i = first + threads.index; i < end; i += threads.count) {
      least = Min(least, values.Get<float>(i));
      most = Max(most, values.Get<float>(i));
    }
    least = threads.Min(least), most = threads.Max(most);
    if (threads.index == 0) AtomicMin(low(), least), AtomicMax(high(), most);
  }

  DALIFORGE_HOST_DEVICE float Element(int64_t i) const {
    return (values.Get<float>(i) - low()) / (high() - low()) * top;
  }
};
DALIFORGE_OPERATOR(Stretch, "Stretches the values' range.");

struct Histogram {
  Input<uint8_t> values{"values", "Any shape."};
  Output<int64_t, 1> counts{"counts", "Of each of the 256 values."};
  Output<double, 0> total{"total", kStacked, "The values' sum."};

  void Setup() {
    counts.Resize(256), counts.Fill(0);
    total.Resize(), total.Fill(0);
  }

  DALIFORGE_HOST_DEVICE void ReducePart(Threads threads, int64_t first, int64_t end) const {
    double sum = 0;
    for (int64_t i = first + threads.index; i < end; i += threads.count) {
      AtomicAdd(counts(values[i]), 1);
      sum += values[i];
    }
    sum = threads.Sum(sum);
    if (threads.index == 0) AtomicAdd(total(), sum);
  }
};
DALIFORGE_OPERATOR(Histogram, "Counts each value.");

// Doubles, a list, and bfloat16.
template <class T>
struct Polynomial {
  Input<T> x{"x", "Any shape."};
  List<double, 4> factors{"factors", {1.0, 0.0}, "That of the highest power comes first."};
  Argument<double> offset{"offset", 0.0, "What is added last."};
  Output<T> output{"y", "The same shape."};

  DALIFORGE_HOST_DEVICE double Element(int64_t i) const {
    double y = 0;
    for (const double factor : factors) y = y * x[i] + factor;
    return y + offset;
  }
};
DALIFORGE_OPERATOR(Polynomial, "Evaluates a polynomial.", double, float, Bfloat16);

// Its arguments make it break each rule of Setup and of Keep.
struct FirstRows {
  Input<int32_t, 2> table{"table", "Rows and columns."};
  Argument<int> rows{"rows", "How many to keep."};
  Argument<bool> peek{"peek", false, "Makes Setup read an element."};
  Output<int32_t, 2> output{"first", "The first rows."};

  void Setup() { output.ResizeAtMost(peek ? table(0, 0) : table.shape[0], table.shape[1]); }

  DALIFORGE_HOST_DEVICE int32_t Element(int y, int x) const {
    if (y + x == 0) output.Keep(rows);
    return table(y, x);
  }
};
DALIFORGE_OPERATOR(FirstRows, "Keeps the first rows.");
