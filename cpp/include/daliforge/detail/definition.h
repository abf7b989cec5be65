// An operator with its C++ type erased. The DALI plugin and the Python module see only this, so an
// edit to an operator compiles neither DALI's headers nor pybind11's.
#pragma once

#include <daliforge/devices.h>
#include <daliforge/tensor.h>

namespace daliforge::detail {

enum class Role : uint8_t { kInput, kOutput, kScratch, kArgument, kText, kRandom };

enum Trait : unsigned { kRequired = 1, kOnHost = 2, kPerSample = 4 };

// A member of the struct that is being declared.
struct Member {
  Role role;
  unsigned traits;
  const char *name, *help;
  DType type;
  int extent;  // a tensor's rank, or the number of an argument's values
  // A tensor's TensorBase, shape and strides, or an argument's ArgumentBase and values.
  const void *base, *first, *second;
};

// The constructor of each field calls this. It does nothing outside a declaration.
void Note(const Member &member);

// What the kit calls in an operator, for one element type. `samples` is an array of the struct.
struct Functions {
  size_t size;
  void (*construct)(void *sample);
  void *(*make_state)(const void *arguments);
  void (*free_state)(void *state);
  void (*setup)(void *sample, void *state);  // null: each output is shaped as the first input
  void (*run_cpu)(const void *samples, int64_t count, Cpu &cpu, void *state);
  void (*run_gpu)(const void *samples, int64_t count, Gpu &gpu, void *state);  // may be null
};

struct Declaration {
  const char *package, *name, *help;
  bool in_pipeline;
};

bool Declare(const Declaration &declaration, Span<const Functions> for_each_type);

}  // namespace daliforge::detail
