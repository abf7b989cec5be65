// GPU memory and streams for Python's DeviceArray, which knows them as integers.
#pragma once

#include <daliforge/gpu_api.h>
#include <stdint.h>

namespace daliforge::detail {

inline void *Pointer(int64_t address) { return reinterpret_cast<void *>(address); }
inline GpuStream AsStream(int64_t handle) { return static_cast<GpuStream>(Pointer(handle)); }

// Makes a device the current one, for as long as it lives.
class DeviceScope {
 public:
  explicit DeviceScope(int device) : device_(device) {
    CheckGpu(DALIFORGE_GPU(GetDevice)(&previous_));
    if (previous_ != device_) CheckGpu(DALIFORGE_GPU(SetDevice)(device_));
  }
  ~DeviceScope() {
    if (previous_ != device_) static_cast<void>(DALIFORGE_GPU(SetDevice)(previous_));
  }
  DeviceScope(const DeviceScope &) = delete;
  DeviceScope &operator=(const DeviceScope &) = delete;

 private:
  int device_, previous_;
};

inline int64_t Allocate(int device, size_t bytes) {
  const DeviceScope scope(device);
  void *memory = nullptr;
  CheckGpu(DALIFORGE_GPU(Malloc)(&memory, bytes));
  return reinterpret_cast<int64_t>(memory);
}

inline void Free(int device, int64_t address) {
  const DeviceScope scope(device);
  CheckGpu(DALIFORGE_GPU(Free)(Pointer(address)));
}

inline void CopyAndWait(int device, int64_t to, int64_t from, size_t bytes, bool to_device,
                        int64_t stream) {
  const DeviceScope scope(device);
  const auto kind =
      to_device ? DALIFORGE_GPU(MemcpyHostToDevice) : DALIFORGE_GPU(MemcpyDeviceToHost);
  CheckGpu(DALIFORGE_GPU(MemcpyAsync)(Pointer(to), Pointer(from), bytes, kind, AsStream(stream)));
  CheckGpu(DALIFORGE_GPU(StreamSynchronize)(AsStream(stream)));
}

// An event after the work now queued on `stream`.
inline int64_t Record(int device, int64_t stream) {
  const DeviceScope scope(device);
  DALIFORGE_GPU(Event_t) event;
  CheckGpu(DALIFORGE_GPU(EventCreateWithFlags)(
      &event, DALIFORGE_GPU(EventDisableTiming) | DALIFORGE_GPU(EventBlockingSync)));
  CheckGpu(DALIFORGE_GPU(EventRecord)(event, AsStream(stream)));
  return reinterpret_cast<int64_t>(event);
}

// Sleeps until it has happened, and destroys it. It leaves the thread on that device.
inline void AwaitEvent(int device, int64_t handle) {
  const auto event = static_cast<DALIFORGE_GPU(Event_t)>(Pointer(handle));
  IgnoreOthersCaptures();
  CheckGpu(DALIFORGE_GPU(SetDevice)(device));
  CheckGpu(DALIFORGE_GPU(EventSynchronize)(event));
  CheckGpu(DALIFORGE_GPU(EventDestroy)(event));
}

// Makes later work on `waiter` wait for the work now queued on `producer`.
inline void Await(int device, int64_t waiter, int64_t producer) {
  const DeviceScope scope(device);
  const auto event = static_cast<DALIFORGE_GPU(Event_t)>(Pointer(Record(device, producer)));
  const auto status = DALIFORGE_GPU(StreamWaitEvent)(AsStream(waiter), event, 0);
  const auto destroyed = DALIFORGE_GPU(EventDestroy)(event);
  CheckGpu(status ? status : destroyed);
}

}  // namespace daliforge::detail
