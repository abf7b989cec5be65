// Collects the fields of each operator as it is declared, and implements the fields' host side.
#include <daliforge/detail/instance.h>

#include <cstdarg>
#include <cstdio>
#include <cstring>

namespace daliforge {
namespace {

// In the order of DType.
constexpr const char *kTypeNames[] = {"unknown", "bool",    "uint8",   "uint16",  "uint32",
                                      "uint64",  "int8",    "int16",   "int32",   "int64",
                                      "float16", "float32", "float64", "bfloat16"};

[[gnu::noinline]] std::string Formatted(const char *format, va_list values) {
  va_list again;
  va_copy(again, values);
  std::string message(std::vsnprintf(nullptr, 0, format, values), '\0');
  std::vsnprintf(message.data(), message.size() + 1, format, again);
  va_end(again);
  return message;
}

// The variant whose struct is being made. Declarations run one at a time, as a library is loaded.
detail::Variant *declaring = nullptr;

}  // namespace

void Refuse(const char *format, ...) {
  va_list values;
  va_start(values, format);
  const std::string message = Formatted(format, values);
  va_end(values);
  throw std::invalid_argument(message);
}

void Require(bool condition, const char *format, ...) {
  if (condition) return;
  va_list values;
  va_start(values, format);
  const std::string message = Formatted(format, values);
  va_end(values);
  throw std::invalid_argument(message);
}

double Within(const char *name, double value, double low, double high) {
  Require(value >= low && value <= high, "%s must be between %g and %g, not %g", name, low, high,
          value);
  return value;
}

int OneOf(const char *name, const char *value, std::initializer_list<const char *> choices) {
  int index = 0;
  for (const char *choice : choices) {
    if (std::strcmp(value, choice) == 0) return index;
    index++;
  }
  std::string known;
  for (const char *choice : choices)
    known += detail::Printed(known.empty() ? "'%s'" : ", '%s'", choice);
  Refuse("%s '%s' is not supported: use one of %s", name, value, known.c_str());
}

const char *NameOf(DType type) { return kTypeNames[static_cast<int>(type)]; }

namespace detail {

std::string Printed(const char *format, ...) {
  va_list values;
  va_start(values, format);
  std::string text = Formatted(format, values);
  va_end(values);
  return text;
}

DType TypeNamed(std::string_view name) {
  for (const char *const &known : kTypeNames) {
    if (name == known) return static_cast<DType>(&known - kTypeNames);
  }
  return DType::kUnknown;
}

void Note(const Member &member) {
  if (!declaring) return;
  const auto offset = [](const void *address) -> size_t {
    return address ? static_cast<const char *>(address) - declaring->defaults[0].bytes : 0;
  };
  declaring->fields.push_back({member.role, member.traits, member.name, member.help, member.type,
                               member.extent, offset(member.base), offset(member.first),
                               offset(member.second), offset(member.third)});
}

void Mark(unsigned traits) {
  if (declaring) declaring->fields.back().traits |= traits;
}

void RefuseAccess(Lock lock) {
  if (lock == Lock::kData) throw DependsOnData("Setup reads a value that is not known");
  Refuse(
      "Setup touched an element of an Input, an Output or a Scratch, which may be on the GPU: "
      "declare that input as a HostInput, or use ResizeAtMost and Keep");
}

DType OneOfTypes(const char *name, DType type, std::initializer_list<DType> choices) {
  std::string known;
  for (const DType choice : choices) {
    if (choice == type) return type;
    known.append(known.empty() ? "" : ", ").append(NameOf(choice));
  }
  Refuse("%s %s is not supported: use one of %s", name, NameOf(type), known.c_str());
}

bool Declare(const Declaration &declaration, Span<const Functions> for_each_type) {
  // DALI's registry refers to it until the process ends, so it is never freed.
  Definition &definition = *new Definition{declaration, {}, {}, {}, {}};
  for (const Functions &functions : for_each_type) {
    declaring = &definition.variants.emplace_back();
    declaring->functions = functions;
    declaring->defaults.resize(DivideUp(functions.size, sizeof(Chunk)));
    functions.construct(declaring->defaults.data());
    declaring = nullptr;
  }
  int index = 0;
  for (const Field &field : definition.variants[0].fields) {
    if (field.role == Role::kInput) definition.inputs.push_back(index);
    if (field.role == Role::kOutput) definition.outputs.push_back(index);
    if (field.role == Role::kRandom) definition.random = index;
    if (field.role == Role::kArgument || field.role == Role::kText) {
      definition.arguments.push_back(index);
    }
    index++;
  }
  Publish(definition);
  return true;
}

bool Definition::is_mixed() const {
  for (const int index : inputs) {
    if (!(field(index).traits & kOnHost)) return false;
  }
  return true;
}

}  // namespace detail
}  // namespace daliforge
