#include "dali/pipeline/operator/operator.h"

#include <type_traits>
#include <vector>

#include "brighten.h"

#if DALIFORGE_DALI_VERSION >= 13400
#include "dali/pipeline/operator/checkpointing/stateless_operator.h"
#endif

namespace demo_ops_impl {

// StatelessOperator lets a pipeline with this operator be checkpointed.
#if DALIFORGE_DALI_VERSION >= 13400
template <typename Backend>
using Base = dali::StatelessOperator<Backend>;
#else
template <typename Backend>
using Base = dali::Operator<Backend>;
#endif

template <typename Backend>
class BrightenOperator : public Base<Backend> {
 public:
  explicit BrightenOperator(const dali::OpSpec &spec)
      : Base<Backend>(spec), amount_(spec.GetArgument<int>("amount")) {}

  // Older DALI releases allocate the outputs only if this is true. Newer ones lack the method, so
  // it is not marked `override`.
  bool CanInferOutputs() const { return true; }

  bool SetupImpl(std::vector<dali::OutputDesc> &outputs, const dali::Workspace &ws) override {
    const auto &input = ws.Input<Backend>(0);
    DALI_ENFORCE(input.type() == dali::DALIDataType::DALI_UINT8,
                 dali::make_string("brighten takes uint8 images, not ", input.type(), "."));
    outputs = {{input.shape(), input.type()}};
    return true;
  }

  void RunImpl(dali::Workspace &ws) override {
    const auto &input = ws.Input<Backend>(0);
    auto &output = ws.Output<Backend>(0);
    output.SetLayout(input.GetLayout());
    for (int i = 0; i < input.num_samples(); i++) {
      auto *out = output.template mutable_tensor<uint8_t>(i);
      const auto *in = input.template tensor<uint8_t>(i);
      const int64_t size = input.shape().tensor_size(i);
      if constexpr (std::is_same_v<Backend, dali::GPUBackend>) {
        BrightenGpu(out, in, size, amount_, ws.stream());
      } else {
        BrightenCpu(out, in, size, amount_);
      }
    }
  }

 private:
  int amount_;
};

}  // namespace demo_ops_impl

// Operator names are global in DALI. The prefix keeps this one apart, as fn.demo_ops.brighten.
DALI_SCHEMA(demo_ops__Brighten)
    .DocStr("Adds `amount` to every value, saturating at 0 and 255.")
    .NumInput(1)
    .NumOutput(1)
    .AddArg("amount", "What to add.", dali::DALIDataType::DALI_INT32);

using demo_ops_impl::BrightenOperator;
DALI_REGISTER_OPERATOR(demo_ops__Brighten, BrightenOperator<dali::CPUBackend>, dali::CPU);
DALI_REGISTER_OPERATOR(demo_ops__Brighten, BrightenOperator<dali::GPUBackend>, dali::GPU);
