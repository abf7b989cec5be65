// The few calls into the CUDA or HIP runtime, under one set of names.
#pragma once

#include "kernels/gpu/launch.h"

namespace daliforge_ops::gpu {

// Throws std::runtime_error for a failure.
void Check(Status status);

Status CopyToDevice(void *to, const void *from, size_t bytes, void *stream);
Status CopyToHost(void *to, const void *from, size_t bytes, void *stream);
Status Zero(void *at, size_t bytes, void *stream);
Status Synchronize(void *stream);
// Makes later work on `waiter` wait for the work now queued on `producer`.
Status Await(void *waiter, void *producer);
Status Allocate(void **at, size_t bytes);
Status Free(void *at);

// Makes a device the current one, for as long as it lives.
class DeviceScope {
 public:
  explicit DeviceScope(int device);
  ~DeviceScope();
  DeviceScope(const DeviceScope &) = delete;
  DeviceScope &operator=(const DeviceScope &) = delete;

 private:
  int previous_;  // -1: nothing to go back to
};

}  // namespace daliforge_ops::gpu
