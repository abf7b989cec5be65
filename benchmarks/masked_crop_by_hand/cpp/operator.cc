// uint8 on the GPU only, with one launch for a batch.
#include <daliforge/compat.h>

#include "dali/kernels/dynamic_scratchpad.h"
#include "pixels.h"

using dali::GPUBackend;

class MaskedCrop : public daliforge::StatelessOperator<GPUBackend> {
 public:
  using StatelessOperator::StatelessOperator;
  DALIFORGE_CAN_INFER_OUTPUTS

  bool SetupImpl(std::vector<dali::OutputDesc> &outputs, const dali::Workspace &ws) override {
    const auto &images = ws.Input<GPUBackend>(0), &masks = ws.Input<GPUBackend>(1);
    const auto &rois = ws.ArgumentInput("roi");
    DALI_ENFORCE(images.sample_dim() == 3 && masks.sample_dim() == 2, "Wrong ranks.");
    dali::TensorListShape<> shapes(images.num_samples(), 3);
    regions_.clear();
    for (int i = 0; i < images.num_samples(); i++) {
      const auto in = images.shape().tensor_shape_span(i),
                 mask = masks.shape().tensor_shape_span(i);
      DALI_ENFORCE(rois.shape().tensor_size(i) == 4 && mask[0] == in[0] && mask[1] == in[1],
                   "Wrong shapes.");
      const int *roi = rois.tensor<int>(i), width = in[1], channels = in[2];
      DALI_ENFORCE(*std::min_element(roi, roi + 4) >= 0 && roi[0] + roi[2] <= in[0] &&
                       roi[1] + roi[3] <= width,
                   "The region is not inside the image.");
      const int corner = roi[0] * width + roi[1];
      regions_.push_back({images.tensor<uint8_t>(i) + corner * channels,
                          masks.tensor<uint8_t>(i) + corner, nullptr, width, roi[3], channels,
                          roi[2] * roi[3] * channels});
      shapes.set_tensor_shape(i, dali::TensorShape<3>{roi[2], roi[3], channels});
    }
    outputs = {{shapes, dali::DALI_UINT8}};
    return true;
  }

  void RunImpl(dali::Workspace &ws) override {
    auto &crops = ws.Output<GPUBackend>(0);
    crops.SetLayout(ws.Input<GPUBackend>(0).GetLayout());
    int most = 0;
    for (int i = 0; i < crops.num_samples(); i++) {
      regions_[i].target = crops.mutable_tensor<uint8_t>(i);
      most = std::max(most, regions_[i].values);
    }
    dali::kernels::DynamicScratchpad memory{dali::AccessOrder(ws.stream())};
    Launch(memory.ToGPU(ws.stream(), regions_), regions_.size(), most, ws.stream());
    CUDA_CALL(cudaGetLastError());
  }

 private:
  std::vector<Region> regions_;
};

DALI_SCHEMA(by_hand__MaskedCrop)
    .NumInput(2)
    .NumOutput(1)
    .AddArg("roi", "Top, left, height and width.", dali::DALI_INT_VEC, true);
DALI_REGISTER_OPERATOR(by_hand__MaskedCrop, MaskedCrop, dali::GPU);
