// Registers each declared operator with DALI. Nothing here depends on a project.
#include "dali_operator.h"

namespace daliforge::detail {
namespace {

template <class Call>
void CallIfValid([[maybe_unused]] dali::OpSchema &schema, [[maybe_unused]] Call call) {
  if constexpr (std::is_invocable_v<Call, dali::OpSchema &>) call(schema);
}

// Calls a method that only some releases of DALI have, and that the others do not need.
#define CALL_IF_PRESENT(schema, method) \
  CallIfValid(schema, [](auto &it) -> decltype(void(it.method())) { it.method(); })

DaliType SchemaType(const Field &field) {
  if (field.role == Role::kText) return DaliType::DALI_STRING;
  if (field.traits & kNamesType) return DaliType::DALI_DATA_TYPE;
  const DType type = field.type == DType::kFloat64 ? DType::kFloat32 : field.type;
  if (field.extent == 1 && !(field.traits & kList)) return ToDali(type);
  return type == DType::kFloat32 ? DaliType::DALI_FLOAT_VEC : DaliType::DALI_INT_VEC;
}

void DescribeInputs(const Definition &definition, dali::OpSchema &schema) {
  int required = 0, position = 0;
  for (const int index : definition.inputs) required += definition.field(index).traits & kRequired;
  schema.NumInput(required, definition.inputs.size());
  for (const int index : definition.inputs) {
    const Field &field = definition.field(index);
    schema.InputDox(position, field.name, "TensorList", field.help);
    if (field.traits & kOnHost) schema.InputDevice(position, dali::InputDevice::CPU);
    position++;
  }
}

void DescribeArguments(const Definition &definition, dali::OpSchema &schema) {
  for (const int index : definition.arguments) {
    const Field &field = definition.field(index);
    const bool per_sample = field.traits & kPerSample;
    if (field.traits & kRequired) {
      schema.AddArg(field.name, field.help, SchemaType(field), per_sample);
    } else {
      schema.AddOptionalArg(field.name, field.help, SchemaType(field), nullptr, per_sample);
    }
    if (field.type == DType::kFloat64) {
      schema.AddOptionalArg(ExactName(field), "The same values' bits, in hexadecimal.",
                            DaliType::DALI_STRING, nullptr);
    }
  }
  if (definition.random < 0) return;
  schema.AddOptionalArg("key", "What a sample's random numbers depend on, beside the seed.",
                        DaliType::DALI_INT64, nullptr, /*enable_tensor_input=*/true);
  CALL_IF_PRESENT(schema, AddRandomSeedArg);
  CALL_IF_PRESENT(schema, AddRandomStateArg);
}

template <class Backend, class Registry>
void Register(const std::string &name, const Definition &definition, const char *device) {
  const auto create = [&definition](const dali::OpSpec &spec) {
    return std::unique_ptr<dali::OperatorBase>(new KitOperator<Backend>(definition, spec));
  };
  Registry::Registry().Register(name, create, device);
}

}  // namespace

void Publish(const Definition &definition) {
  if (!definition.in_pipeline) return;
  const std::string name = Printed("%s__%s", definition.package, definition.name);
  dali::OpSchema &schema = dali::SchemaRegistry::RegisterSchema(name);
  CALL_IF_PRESENT(schema, MakeDefined);
  schema.DocStr(definition.help).NumOutput(definition.outputs.size()).AllowSequences();
  DescribeInputs(definition, schema);
  DescribeArguments(definition, schema);

  CALL_IF_PRESENT(schema, SupportCPU);
  Register<CPUBackend, dali::CPUOperatorRegistry>(name, definition, "cpu");
  if (!definition.runs_on_gpu()) return;
  if (definition.is_mixed()) {
    CALL_IF_PRESENT(schema, SupportMixed);
    Register<MixedBackend, dali::MixedOperatorRegistry>(name, definition, "mixed");
  } else {
    CALL_IF_PRESENT(schema, SupportGPU);
    Register<GPUBackend, dali::GPUOperatorRegistry>(name, definition, "gpu");
  }
}

}  // namespace daliforge::detail
