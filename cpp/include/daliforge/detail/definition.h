// An operator with its C++ type erased. The DALI plugin and the Python module see only this, so an
// edit to an operator compiles neither DALI's headers nor pybind11's.
#pragma once

#include <daliforge/devices.h>
#include <daliforge/tensor.h>

namespace daliforge::detail {

enum class Role : uint8_t { kInput, kOutput, kScratch, kArgument, kText, kRandom };

enum Trait : unsigned {
  kRequired = 1,
  kOnHost = 2,
  kPerSample = 4,
  kList = 8,
  kNamesType = 16,  // Argument<DType>
  kStacks = 32,
  kHidden = 64,
};

// What Setup has asked for an output or for scratch memory, beyond its shape.
struct Extras {
  int64_t *kept = nullptr;  // where Keep writes
  uint64_t fill = 0;        // the bytes of one element
  bool bounded = false, filled = false;
};

// A member of the struct that is being declared.
struct Member {
  Role role;
  unsigned traits;
  const char *name, *help;
  DType type;
  int extent;  // a tensor's rank, or the number of an argument's values
  // A tensor's TensorBase, shape, strides and Extras, or an argument's ArgumentBase, values and
  // size.
  const void *base, *first, *second, *third = nullptr;
};

// The constructor of each field calls this. It does nothing outside a declaration.
void Note(const Member &member);
// Adds traits to the field that was noted last.
void Mark(unsigned traits);

struct Batch {
  const void *samples;  // an array of the struct
  int64_t count;
  void *state;
  size_t first_input;  // its offset in the struct
};

// What the kit calls in an operator, for one element type.
struct Functions {
  size_t size;
  void (*construct)(void *sample);
  void *(*make_state)(const void *arguments);
  void (*free_state)(void *state);
  bool (*draws)(const void *state);          // null: a random operator always does
  void (*setup)(void *sample, void *state);  // null: each output is shaped as the first input
  void (*run_cpu)(const Batch &batch, Cpu &cpu);
  void (*run_gpu)(const Batch &batch, Gpu &gpu);  // may be null
  bool uploads_host_inputs;
  bool samples_are_independent;  // A sample's result is the same in any batch.
};

struct Declaration {
  const char *package, *name, *help;
  bool in_pipeline;
  const char *file;
  int line;
  bool is_private = false;
};

bool Declare(const Declaration &declaration, Span<const Functions> for_each_type);

}  // namespace daliforge::detail
