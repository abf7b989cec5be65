#ifdef DALIFORGE_HIP
#include <hip/hip_runtime.h>
#define GPU(name) hip##name
#else
#include <cuda_runtime.h>
#define GPU(name) cuda##name
#endif

#include <stdexcept>

#include "brighten.h"

namespace demo_ops_impl {
namespace {

constexpr int kThreads = 256;

void Check(GPU(Error_t) status) {
  if (status != GPU(Success)) throw std::runtime_error(GPU(GetErrorString)(status));
}

struct DeviceBuffer {
  explicit DeviceBuffer(int64_t size) { Check(GPU(Malloc)(&data, size)); }
  DeviceBuffer(const DeviceBuffer &) = delete;
  ~DeviceBuffer() { static_cast<void>(GPU(Free)(data)); }
  uint8_t *data = nullptr;
};

}  // namespace

__global__ void BrightenKernel(uint8_t *out, const uint8_t *in, int64_t size, int amount) {
  const int64_t i = static_cast<int64_t>(blockIdx.x) * kThreads + threadIdx.x;
  if (i < size) out[i] = Brighten(in[i], amount);
}

void BrightenGpu(uint8_t *out, const uint8_t *in, int64_t size, int amount, void *stream) {
  if (size == 0) return;
  const unsigned blocks = (size + kThreads - 1) / kThreads;
  BrightenKernel<<<blocks, kThreads, 0, static_cast<GPU(Stream_t)>(stream)>>>(out, in, size,
                                                                              amount);
  Check(GPU(GetLastError)());
}

void BrightenThroughGpu(uint8_t *out, const uint8_t *in, int64_t size, int amount) {
  if (size == 0) return;
  const DeviceBuffer buffer(size);
  Check(GPU(Memcpy)(buffer.data, in, size, GPU(MemcpyHostToDevice)));
  BrightenGpu(buffer.data, buffer.data, size, amount, nullptr);
  Check(GPU(Memcpy)(out, buffer.data, size, GPU(MemcpyDeviceToHost)));
}

}  // namespace demo_ops_impl
