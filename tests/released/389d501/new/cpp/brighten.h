// Pixel work on plain pointers. Keep DALI's operator.h out of here: it is slow to compile for the
// GPU, and does not exist on ROCm.
#pragma once

#include <cstdint>

#if defined(__CUDACC__) || defined(__HIP__)
#define HOST_DEVICE __attribute__((host)) __attribute__((device))
#else
#define HOST_DEVICE
#endif

namespace demo_ops_impl {

HOST_DEVICE inline uint8_t Brighten(uint8_t value, int amount) {
  const int64_t sum = int64_t{value} + amount;
  return sum < 0 ? 0 : sum > 255 ? 255 : sum;
}

void BrightenCpu(uint8_t *out, const uint8_t *in, int64_t size, int amount);

// Takes device memory, and queues the work on `stream`.
void BrightenGpu(uint8_t *out, const uint8_t *in, int64_t size, int amount, void *stream);

// Takes host memory, which it copies to the GPU and back.
void BrightenThroughGpu(uint8_t *out, const uint8_t *in, int64_t size, int amount);

}  // namespace demo_ops_impl
