// Describes a declared operator as JSON, from which the build writes the Python wrappers.
#include <daliforge/detail/instance.h>

#include <cmath>
#include <cstdlib>

namespace daliforge::detail {
namespace {

[[gnu::noinline]] std::string Quoted(const char *text) {
  std::string inner;
  for (; *text; text++) {
    const bool special = *text == '"' || *text == '\\' || static_cast<uint8_t>(*text) < ' ';
    inner += Printed(special ? "\\u%04x" : "%c", *text);
  }
  return Printed("\"%s\"", inner.c_str());
}

// With the fewest digits that give the same value again.
std::string Shortest(double value, bool is_float) {
  if (!std::isfinite(value)) return value != value ? "NaN" : value < 0 ? "-Infinity" : "Infinity";
  for (int digits = 0;; digits++) {
    std::string text = Printed("%.*e", digits, value);
    const double read = std::strtod(text.c_str(), nullptr);
    if (digits == 16 || (is_float ? static_cast<float>(read) : read) == value) return text;
  }
}

[[gnu::noinline]] void Append(std::string &list, const std::string &item) {
  list.append(list.empty() ? "" : ",").append(item);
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
    Append(list, field.type == DType::kFloat32
                     ? Shortest(static_cast<const float *>(values)[i], true)
                 : field.type == DType::kFloat64
                     ? Shortest(static_cast<const double *>(values)[i], false)
                     : Printed("%ld", IntegerAt(field.name, {field.type, values, count}, i)));
  }
  return Printed("[%s]", list.c_str());
}

const char *Flag(bool value) { return value ? "true" : "false"; }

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
  return Printed(
      R"({"role":"%s","name":%s,"help":%s,"types":[%s],"extent":%d,"required":%s,"on_host":%s,)"
      R"("per_sample":%s,"list":%s,"stacked":%s,"private":%s,"default":%s})",
      role, Quoted(field.name).c_str(), Quoted(field.help).c_str(), types.c_str(), field.extent,
      Flag(field.traits & kRequired), Flag(field.traits & kOnHost), Flag(field.traits & kPerSample),
      Flag(field.traits & kList), Flag(field.traits & kStacks), Flag(field.traits & kHidden),
      fallback.c_str());
}

}  // namespace

std::string DescribeAsJson(const Definition &definition) {
  std::string fields;
  for (size_t index = 0; index < definition.variants[0].fields.size(); index++) {
    const Role role = definition.field(index).role;
    if (role != Role::kScratch && role != Role::kRandom)
      Append(fields, Described(definition, index));
  }
  return Printed(R"({"name":%s,"help":%s,"in_pipeline":%s,"private":%s,"random":%s,"has_setup":%s,)"
                 R"("file":%s,"line":%d,"fields":[%s]})",
                 Quoted(definition.name).c_str(), Quoted(definition.help).c_str(),
                 Flag(definition.in_pipeline), Flag(definition.is_private),
                 Flag(definition.random >= 0), Flag(definition.variants[0].functions.setup),
                 Quoted(definition.file).c_str(), definition.line, fields.c_str());
}

}  // namespace daliforge::detail
