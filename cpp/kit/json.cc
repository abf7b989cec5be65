// Describes a declared operator as JSON, from which the build writes the Python wrappers.
#include <daliforge/detail/instance.h>

#include <cmath>
#include <cstdio>
#include <cstdlib>

namespace daliforge::detail {
namespace {

std::string Quoted(const char *text) {
  std::string quoted = "\"";
  for (char escape[8]; *text; text++) {
    const bool special = *text == '"' || *text == '\\' || static_cast<uint8_t>(*text) < ' ';
    std::snprintf(escape, sizeof escape, special ? "\\u%04x" : "%c", *text);
    quoted += escape;
  }
  return quoted + '"';
}

// With the fewest digits that give the same value again.
template <class T>
std::string Shortest(T value) {
  if (!std::isfinite(value)) return value != value ? "NaN" : value < 0 ? "-Infinity" : "Infinity";
  char text[32];
  for (int digits = 0; digits < 17; digits++) {
    std::snprintf(text, sizeof text, "%.*e", digits, static_cast<double>(value));
    if (static_cast<T>(std::strtod(text, nullptr)) == value) break;
  }
  return text;
}

void Append(std::string &list, const std::string &item) {
  list += list.empty() ? item : "," + item;
}

std::string DefaultOf(const Field &field, const char *sample) {
  if (field.role != Role::kArgument && field.role != Role::kText) return "null";
  if (!reinterpret_cast<const ArgumentBase *>(sample + field.base)->given) return "null";
  const void *values = sample + field.first;
  if (field.role == Role::kText) return Quoted(*static_cast<const char *const *>(values));
  if (field.traits & kNamesType) return Quoted(NameOf(*static_cast<const DType *>(values)));
  const int count =
      field.traits & kList ? *reinterpret_cast<const int *>(sample + field.second) : field.extent;
  std::string list;
  for (int i = 0; i < count; i++) {
    Append(list, field.type == DType::kFloat32 ? Shortest(static_cast<const float *>(values)[i])
                 : field.type == DType::kFloat64
                     ? Shortest(static_cast<const double *>(values)[i])
                     : std::to_string(IntegerAt(field.name, {field.type, values, count}, i)));
  }
  return "[" + list + "]";
}

std::string Entry(const char *key, const std::string &json) {
  return Quoted(key) + ":" + json + ",";
}
std::string Flag(const char *key, bool value) { return Entry(key, value ? "true" : "false"); }

std::string Described(const Definition &definition, int index) {
  const Field &field = definition.field(index);
  std::string types, fallback = DefaultOf(field, definition.variants[0].defaults[0].bytes);
  for (const Variant &variant : definition.variants) {
    // A default that depends on the element type is left to the compiled operator.
    if (DefaultOf(variant.fields[index], variant.defaults[0].bytes) != fallback) fallback = "null";
    const DType type = variant.fields[index].type;
    const std::string name = Quoted(field.role == Role::kText   ? "str"
                                    : field.traits & kNamesType ? "dtype"
                                    : type == DType::kUnknown   ? "void"
                                                                : NameOf(type));
    if (types.find(name) == types.npos) Append(types, name);
  }
  const char *role = field.role == Role::kInput    ? "input"
                     : field.role == Role::kOutput ? "output"
                                                   : "argument";
  return "{" + Entry("role", Quoted(role)) + Entry("name", Quoted(field.name)) +
         Entry("help", Quoted(field.help)) + Entry("types", "[" + types + "]") +
         Entry("extent", std::to_string(field.extent)) +
         Flag("required", field.traits & kRequired) + Flag("on_host", field.traits & kOnHost) +
         Flag("per_sample", field.traits & kPerSample) + Flag("list", field.traits & kList) +
         Flag("stacked", field.traits & kStacks) + Flag("private", field.traits & kHidden) +
         "\"default\":" + fallback + "}";
}

}  // namespace

std::string DescribeAsJson(const Definition &definition) {
  std::string fields;
  for (size_t index = 0; index < definition.variants[0].fields.size(); index++) {
    const Role role = definition.field(index).role;
    if (role != Role::kScratch && role != Role::kRandom)
      Append(fields, Described(definition, index));
  }
  return "{" + Entry("name", Quoted(definition.name)) + Entry("help", Quoted(definition.help)) +
         Flag("in_pipeline", definition.in_pipeline) + Flag("private", definition.is_private) +
         Flag("random", definition.random >= 0) +
         Flag("has_setup", definition.variants[0].functions.setup) +
         Entry("file", Quoted(definition.file)) + Entry("line", std::to_string(definition.line)) +
         "\"fields\":[" + fields + "]}";
}

}  // namespace daliforge::detail
