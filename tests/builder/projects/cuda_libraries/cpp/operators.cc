#include <curand.h>
#include <nppi_data_exchange_and_initialization.h>

#include "dali/pipeline/operator/operator.h"

namespace noise_ops {

using dali::GPUBackend;
using Outputs = std::vector<dali::OutputDesc>;

template <typename Backend>
class Noise : public dali::Operator<Backend> {
 public:
  using dali::Operator<Backend>::Operator;
  bool CanInferOutputs() const { return true; }

  bool SetupImpl(Outputs &outputs, const dali::Workspace &ws) override {
    outputs = {{ws.Input<Backend>(0).shape(), dali::DALIDataType::DALI_FLOAT}};
    return true;
  }

  void RunImpl(dali::Workspace &ws) override {
    constexpr bool on_gpu = std::is_same_v<Backend, GPUBackend>;
    const auto create = on_gpu ? curandCreateGenerator : curandCreateGeneratorHost;
    curandGenerator_t generator;
    DALI_ENFORCE(!create(&generator, CURAND_RNG_PSEUDO_PHILOX4_32_10));
    if (on_gpu) curandSetStream(generator, ws.stream());
    auto &output = ws.Output<Backend>(0);
    for (int i = 0; i < output.num_samples(); i++) {
      float *values = output.template mutable_tensor<float>(i);
      DALI_ENFORCE(!curandGenerateUniform(generator, values, output.shape().tensor_size(i)));
    }
    curandDestroyGenerator(generator);
  }
};

class Transpose : public dali::Operator<GPUBackend> {
 public:
  using Operator::Operator;
  bool CanInferOutputs() const { return true; }

  bool SetupImpl(Outputs &outputs, const dali::Workspace &ws) override {
    auto shapes = ws.Input<GPUBackend>(0).shape();
    for (int i = 0; i < shapes.num_samples(); i++) {
      std::swap(shapes.tensor_shape_span(i)[0], shapes.tensor_shape_span(i)[1]);
    }
    outputs = {{shapes, dali::DALIDataType::DALI_UINT8}};
    return true;
  }

  void RunImpl(dali::Workspace &ws) override {
    const auto &input = ws.Input<GPUBackend>(0);
    NppStreamContext context{};
    context.hStream = ws.stream();
    for (int i = 0; i < input.num_samples(); i++) {
      const int height = input.tensor_shape(i)[0], width = input.tensor_shape(i)[1];
      uint8_t *output = ws.Output<GPUBackend>(0).mutable_tensor<uint8_t>(i);
      DALI_ENFORCE(!nppiTranspose_8u_C1R_Ctx(input.tensor<uint8_t>(i), width, output, height,
                                             {width, height}, context));
    }
  }
};

}  // namespace noise_ops

DALI_SCHEMA(noise_ops__Noise).NumInput(1).NumOutput(1);
DALI_REGISTER_OPERATOR(noise_ops__Noise, noise_ops::Noise<dali::CPUBackend>, dali::CPU);
DALI_REGISTER_OPERATOR(noise_ops__Noise, noise_ops::Noise<dali::GPUBackend>, dali::GPU);

DALI_SCHEMA(noise_ops__Transpose).NumInput(1).NumOutput(1);
DALI_REGISTER_OPERATOR(noise_ops__Transpose, noise_ops::Transpose, dali::GPU);
