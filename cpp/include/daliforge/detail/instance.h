// Runs a declared operator on batches. The DALI plugin and the Python module both come here.
#pragma once

#include <daliforge/fields.h>

#include <forward_list>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace daliforge::detail {

// The format is printf's. This compiles much faster than a sum of strings.
std::string Printed(const char *format, ...) __attribute__((format(printf, 1, 2)));

// Reaches Python as TypeError.
struct WrongType : std::invalid_argument {
  using invalid_argument::invalid_argument;
};

// Setup has read a value that is not known.
struct DependsOnData : std::runtime_error {
  using runtime_error::runtime_error;
};

// A Member whose addresses have become offsets in the struct.
struct Field {
  Role role;
  unsigned traits;
  const char *name, *help;
  DType type;
  int extent;
  size_t base, first, second, third;
};

struct alignas(16) Chunk {
  char bytes[16];
};

// The operator for one element type.
struct Variant {
  Functions functions;
  std::vector<Field> fields;
  std::vector<Chunk> defaults;  // a newly made struct
};

struct Definition : Declaration {
  std::vector<Variant> variants;
  std::vector<int> inputs, arguments, outputs;  // positions among the fields
  int random = -1;

  const Field &field(int index) const { return variants[0].fields[index]; }
  bool runs_on_gpu() const { return variants[0].functions.run_gpu; }
  // Whether all inputs stay on the host, which makes the GPU's operator a "mixed" one.
  bool is_mixed() const;
};

// The declaration as a JSON object, with nothing that depends on the compiler.
std::string DescribeAsJson(const Definition &definition);

// The plugin and the module each define this. It is called while the library is being loaded.
void Publish(const Definition &definition);

// One sample as a caller has it. Strides are in bytes, and null means dense.
struct View {
  const void *address;
  Span<const int64_t> shape;
  const int64_t *strides = nullptr;
  Layout layout = {};
};

struct Numbers {
  DType type;
  const void *values;
  int64_t count;
};

// Returns kUnknown for a name that NameOf does not give.
DType TypeNamed(std::string_view name);

// Reads element `index`, and refuses numbers that are not integers.
int64_t IntegerAt(const char *name, Numbers numbers, int64_t index);

// The calls come in the order in which they are declared here, from Begin on for each batch.
class Instance {
 public:
  explicit Instance(const Definition &definition);

  void SetConstant(int field, Numbers numbers);
  // Also for an Argument<DType>, which takes NumPy's name.
  void SetText(int field, std::string_view text);
  void SetUnknown(int field);
  // Checks the constant arguments, by making the operator's State. Returns that, or null.
  void *Prepare();
  // Whether the result depends on a seed.
  bool Draws();

  // `types` names the element type of each input, and is empty for one that is left out.
  void Begin(int64_t count, const std::vector<std::string> &types);
  void SetInput(int field, int64_t sample, const View &view);
  void SetArgument(int field, int64_t sample, Numbers numbers);
  void SetKey(int64_t sample, int64_t seed, int64_t key);
  void LockRandom();
  // With `shapes_only`, the inputs have no data.
  void Setup(bool shapes_only = false);

  // The caller allocates each output, and stores its address here. For a bounded one, it does so
  // after Run, when the shape is final, and then calls CopyKept.
  bool IsBounded(int index) { return count_ && extras(index, 0).bounded; }
  TensorBase &tensor(int index, int64_t sample) {
    return At<TensorBase>(sample, field(index).base);
  }
  Span<const int64_t> shape(int index, int64_t sample) {
    return {&At<int64_t>(sample, field(index).first), tensor(index, sample).rank};
  }
  const Field &field(int index) const { return variant_->fields[index]; }

  void Run(Cpu &cpu);
  void Run(Gpu &gpu);
  void CopyKept(Cpu &cpu);
  void CopyKept(Gpu &gpu);

 private:
  template <class T>
  T &At(int64_t sample, size_t offset) {
    return *reinterpret_cast<T *>(reinterpret_cast<char *>(samples_.data()) + sample * size_ +
                                  offset);
  }
  void Choose(const std::vector<std::string> &types);
  Extras &extras(int index, int64_t sample) { return At<Extras>(sample, field(index).third); }
  template <class Visit>
  void ForEachWritable(const Visit &visit);
  void LockTensors(int64_t sample, Lock elements, Lock host_inputs);
  void SetupSample(int64_t sample);
  size_t PlaceScratch(char *memory);
  std::vector<int64_t> PointToLengths(int64_t *lengths);
  void Shorten(const std::vector<int64_t> &lengths);
  void UploadHostInputs(Gpu &gpu);
  Batch batch();

  const Definition &definition_;
  const Variant *variant_;
  std::vector<std::vector<Chunk>> constants_;  // a struct for each variant
  std::forward_list<std::string> texts_;
  std::vector<std::shared_ptr<void>> states_;
  std::vector<Chunk> samples_;
  std::vector<int> unknown_;
  std::unique_ptr<char[]> host_scratch_;
  std::vector<std::pair<TensorBase *, const void *>> kept_;  // bounded outputs, and their rows
  int64_t count_ = 0;
  size_t chosen_ = 0, size_ = 0;  // the variant, and the size of its struct
  uint64_t stream_;               // keeps operators that were given one seed independent
};

}  // namespace daliforge::detail
