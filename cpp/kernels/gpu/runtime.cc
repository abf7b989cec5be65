#include "kernels/gpu/runtime.h"

#include <stdexcept>
#include <string>

#include "kernels/gpu/api.h"

namespace daliforge_ops::gpu {

void Check(Status status) {
  if (status == 0) return;
  // Otherwise the next launch would report this error as its own.
  static_cast<void>(GPU_API(GetLastError)());
  const auto error = static_cast<GPU_API(Error_t)>(status);
  throw std::runtime_error(std::string("the GPU runtime failed with ") +
                           GPU_API(GetErrorName)(error) + ": " + GPU_API(GetErrorString)(error));
}

Status CopyToDevice(void *to, const void *from, size_t bytes, void *stream) {
  return GPU_API(MemcpyAsync)(to, from, bytes, GPU_API(MemcpyHostToDevice), AsStream(stream));
}

Status CopyToHost(void *to, const void *from, size_t bytes, void *stream) {
  return GPU_API(MemcpyAsync)(to, from, bytes, GPU_API(MemcpyDeviceToHost), AsStream(stream));
}

Status Zero(void *at, size_t bytes, void *stream) {
  return GPU_API(MemsetAsync)(at, 0, bytes, AsStream(stream));
}

Status Synchronize(void *stream) { return GPU_API(StreamSynchronize)(AsStream(stream)); }

Status Await(void *waiter, void *producer) {
  GPU_API(Event_t) event;
  Status status = GPU_API(EventCreateWithFlags)(&event, GPU_API(EventDisableTiming));
  if (status) return status;
  status = GPU_API(EventRecord)(event, AsStream(producer));
  if (!status) status = GPU_API(StreamWaitEvent)(AsStream(waiter), event, 0);
  const Status destroyed = GPU_API(EventDestroy)(event);
  return status ? status : destroyed;
}

Status Allocate(void **at, size_t bytes) { return GPU_API(Malloc)(at, bytes); }

Status Free(void *at) { return GPU_API(Free)(at); }

DeviceScope::DeviceScope(int device) {
  Check(GPU_API(GetDevice)(&previous_));
  if (previous_ == device) {
    previous_ = -1;
  } else {
    Check(GPU_API(SetDevice)(device));
  }
}

DeviceScope::~DeviceScope() {
  if (previous_ >= 0) static_cast<void>(GPU_API(SetDevice)(previous_));
}

}  // namespace daliforge_ops::gpu
