// The calls into the CUDA or HIP runtime that operators share.
#include <daliforge/devices.h>
#include <daliforge/errors.h>

#include <cstring>
#include <stdexcept>
#include <string>

namespace daliforge {

void CheckGpu(DALIFORGE_GPU(Error_t) status) {
  if (status == DALIFORGE_GPU(Success)) return;
  // Otherwise the next launch would report this error as its own.
  static_cast<void>(DALIFORGE_GPU(GetLastError)());
  throw std::runtime_error(std::string("the GPU runtime failed with ") +
                           DALIFORGE_GPU(GetErrorName)(status) + ": " +
                           DALIFORGE_GPU(GetErrorString)(status));
}

void Gpu::Copy(void *device, const void *staged, size_t bytes) {
  if (bytes == 0) return;
  CheckGpu(DALIFORGE_GPU(MemcpyAsync)(device, staged, bytes, DALIFORGE_GPU(MemcpyHostToDevice),
                                      stream()));
}

void Gpu::Zero(void *device, size_t bytes) {
  if (bytes) CheckGpu(DALIFORGE_GPU(MemsetAsync)(device, 0, bytes, stream()));
}

void Gpu::Download(void *host, const void *device, size_t bytes) {
  Require(!detail::IsCapturing(stream()),
          "this call waits for a result from the GPU, so a CUDA graph cannot capture it");
  CheckGpu(
      DALIFORGE_GPU(MemcpyAsync)(host, device, bytes, DALIFORGE_GPU(MemcpyDeviceToHost), stream()));
  CheckGpu(DALIFORGE_GPU(StreamSynchronize)(stream()));
}

bool detail::IsCapturing(GpuStream stream) {
  auto status = DALIFORGE_GPU(StreamCaptureStatusNone);
  if (stream) CheckGpu(DALIFORGE_GPU(StreamIsCapturing)(stream, &status));
  return status != DALIFORGE_GPU(StreamCaptureStatusNone);
}

void detail::IgnoreOthersCaptures() {
  auto mode = DALIFORGE_GPU(StreamCaptureModeRelaxed);
  CheckGpu(DALIFORGE_GPU(ThreadExchangeStreamCaptureMode)(&mode));
}

void *Gpu::UploadBytes(const void *values, size_t bytes) {
  if (bytes == 0) return nullptr;
  void *device = DeviceBytes(bytes);
  Copy(device, std::memcpy(HostBytes(bytes), values, bytes), bytes);
  return device;
}

}  // namespace daliforge
