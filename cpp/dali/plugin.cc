// The schemas. Their arguments are in the plain form that daliforge_ops.fn brings them to; the
// defaults and the documentation are there.
#include "operators.h"

namespace daliforge_ops {
namespace {

// DALI_SCHEMA takes only a chain of calls, which cannot depend on what a release has.
dali::OpSchema &Registered(const char *name) {
  return const_cast<dali::OpSchema &>(dali::SchemaRegistry::GetSchema(name));
}

void AddArguments(dali::OpSchema &schema, DataType type,
                  std::initializer_list<const char *> names) {
  for (const char *name : names) schema.AddArg(name, "See `daliforge_ops.fn`.", type);
}

void AddPerSample(dali::OpSchema &schema, DataType type, const char *name, const char *doc) {
  schema.AddOptionalArg(name, doc, type, nullptr, /*enable_tensor_input=*/true);
}

dali::OpSchema &DescribeShared(dali::OpSchema &schema) {
  AddPerSample(schema, DataType::DALI_INT64, "key", "What a sample's draws depend on.");
  return AskForSeed(schema.AllowSequences(), 0);
}

dali::OpSchema &DescribeAugment(dali::OpSchema &schema) {
  AddArguments(
      schema, DataType::DALI_FLOAT,
      {"hflip", "vflip", "color_jitter_prob", "grayscale_prob", "blur_prob", "erase_prob"});
  AddArguments(schema, DataType::DALI_FLOAT_VEC,
               {"brightness", "contrast", "saturation", "hue", "mean", "std"});
  AddArguments(schema, DataType::DALI_STRING,
               {"policy", "interpolation", "erase_mode", "output_type", "output_layout"});
  AddArguments(schema, DataType::DALI_INT64, {"erase_count"});
  AddArguments(schema, DataType::DALI_INT_VEC, {"fill"});
  return DescribeShared(schema.NumInput(1).NumOutput(1));
}

dali::OpSchema &DescribeResize(dali::OpSchema &schema) {
  AddArguments(schema, DataType::DALI_STRING, {"crop", "interpolation"});
  AddArguments(schema, DataType::DALI_INT_VEC, {"size", "size_before_crop"});
  AddArguments(schema, DataType::DALI_FLOAT_VEC, {"scale", "ratio"});
  return DescribeShared(schema.NumInput(1).NumOutput(1));
}

dali::OpSchema &DescribeMix(dali::OpSchema &schema) {
  AddArguments(schema, DataType::DALI_FLOAT,
               {"mixup_alpha", "cutmix_alpha", "prob", "switch_prob", "label_smoothing"});
  AddArguments(schema, DataType::DALI_FLOAT_VEC, {"cutmix_minmax"});
  AddArguments(schema, DataType::DALI_STRING, {"mode"});
  AddArguments(schema, DataType::DALI_INT64, {"num_classes"});
  AddPerSample(schema, DataType::DALI_INT64, "labels", "Labels on the CPU; else input 1 has them.");
  AddPerSample(schema, DataType::DALI_FLOAT, "sample_prob", "Replaces `prob`.");
  return DescribeShared(schema.NumInput(1, 2).NumOutput(2));
}

}  // namespace

DALI_SCHEMA(daliforge_ops__Augment).DocStr("The operator behind `daliforge_ops.fn.augment`.");
[[maybe_unused]] static auto &augment = DescribeAugment(Registered("daliforge_ops__Augment"));
DALI_REGISTER_OPERATOR(daliforge_ops__Augment, Augment<dali::CPUBackend>, dali::CPU);
DALI_REGISTER_OPERATOR(daliforge_ops__Augment, Augment<dali::GPUBackend>, dali::GPU);

DALI_SCHEMA(daliforge_ops__Resize).DocStr("The operator behind the crops of `daliforge_ops.fn`.");
[[maybe_unused]] static auto &resize = DescribeResize(Registered("daliforge_ops__Resize"));
DALI_REGISTER_OPERATOR(daliforge_ops__Resize, Resize<dali::CPUBackend>, dali::CPU);
DALI_REGISTER_OPERATOR(daliforge_ops__Resize, Resize<dali::GPUBackend>, dali::GPU);

DALI_SCHEMA(daliforge_ops__Mix).DocStr("The operator behind `daliforge_ops.fn.mix`.");
[[maybe_unused]] static auto &mix = DescribeMix(Registered("daliforge_ops__Mix"));
DALI_REGISTER_OPERATOR(daliforge_ops__Mix, Mix<dali::CPUBackend>, dali::CPU);
DALI_REGISTER_OPERATOR(daliforge_ops__Mix, Mix<dali::GPUBackend>, dali::GPU);

}  // namespace daliforge_ops
