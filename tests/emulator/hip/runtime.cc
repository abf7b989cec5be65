// The functions of libamdhip64 that a wheel calls, for one GPU. Work is done as soon as it is
// queued, so streams and events have nothing to wait for.
#include <hip/hip_runtime_api.h>

#include <memory>
#include <mutex>
#include <utility>

#include "launch.h"
#include "memory.h"

using namespace emulator;

namespace {

struct Module {
  const u8 *bundle;
  std::unique_ptr<CodeObject> code;  // It is loaded at the first launch.
};

struct Function {
  Module *module;
  std::string name;
};

struct Configuration {
  dim3 grid, block;
  size_t lds_bytes;
  hipStream_t stream;
};

std::mutex the_device;
auto &functions = *new std::map<const void *, Function>;
thread_local Configuration pushed;
thread_local hipError_t last_error = hipSuccess;

hipError_t Fail(hipError_t error) { return last_error = error; }

std::string Architecture() {
  const char *chosen = std::getenv("HIP_EMULATOR_ARCH");
  const std::string name = chosen ? chosen : "gfx942";
  if (name != "gfx90a" && name != "gfx942" && name != "gfx950") {
    Stop("HIP_EMULATOR_ARCH must be gfx90a, gfx942 or gfx950, not %s", chosen);
  }
  return name;
}

// One side of a copy, which the caller says is on the device or not.
void *Side(const void *pointer, size_t size, bool on_device) {
  const u64 address = As<u64>(pointer);
  if (!on_device && IsOnDevice(address)) Stop("a copy takes %p for the host's memory", pointer);
  return on_device ? DeviceBytes(address, size) : const_cast<void *>(pointer);
}

}  // namespace

extern "C" {

// clang's own calls, which register a library's kernels and stand for <<<...>>>.

void *__hipRegisterFatBinary(const u8 *const *wrapper) { return new Module{wrapper[1], nullptr}; }
void __hipUnregisterFatBinary(void *) {}
void __hipRegisterVar() {}

void __hipRegisterFunction(Module *module, const void *stub, char *, const char *name) {
  const std::lock_guard lock(the_device);
  functions[stub] = {module, name};
}

hipError_t __hipPushCallConfiguration(dim3 grid, dim3 block, size_t lds_bytes, hipStream_t stream) {
  pushed = {grid, block, lds_bytes, stream};
  return hipSuccess;
}

hipError_t __hipPopCallConfiguration(dim3 *grid, dim3 *block, size_t *lds_bytes,
                                     hipStream_t *stream) {
  *grid = pushed.grid, *block = pushed.block;
  *lds_bytes = pushed.lds_bytes, *stream = pushed.stream;
  return hipSuccess;
}

hipError_t hipLaunchKernel(const void *stub, dim3 grid, dim3 block, void **arguments,
                           size_t lds_bytes, hipStream_t) {
  const std::lock_guard lock(the_device);
  if (!functions.contains(stub)) Stop("the launch is refused: %p is not a kernel", stub);
  const auto &[module, name] = functions.at(stub);
  if (!module->code) module->code = std::make_unique<CodeObject>(module->bundle, Architecture());
  RunKernel({.code = *module->code,
             .kernel = module->code->Named(name),
             .grid = {grid.x, grid.y, grid.z},
             .block = {block.x, block.y, block.z},
             .dynamic_lds_bytes = lds_bytes,
             .most_lds_bytes = Architecture() == "gfx950" ? 160u << 10 : 64u << 10,
             .arguments = arguments});
  return hipSuccess;
}

// The device and its errors.

hipError_t hipGetDeviceCount(int *count) { return *count = 1, hipSuccess; }
hipError_t hipGetDevice(int *device) { return *device = 0, hipSuccess; }
hipError_t hipSetDevice(int device) { return device ? Fail(hipErrorInvalidDevice) : hipSuccess; }
hipError_t hipDeviceSynchronize() { return hipSuccess; }
hipError_t hipGetLastError() { return std::exchange(last_error, hipSuccess); }

const char *hipGetErrorName(hipError_t error) {
  if (error == hipErrorOutOfMemory) return "hipErrorOutOfMemory";
  return error == hipErrorInvalidDevice ? "hipErrorInvalidDevice" : "hipSuccess";
}

const char *hipGetErrorString(hipError_t error) {
  if (error == hipErrorOutOfMemory) return "out of memory";
  return error == hipErrorInvalidDevice ? "invalid device ordinal" : "no error";
}

// Memory.

hipError_t hipMalloc(void **pointer, size_t size) {
  const std::lock_guard lock(the_device);
  *pointer = size ? As<void *>(Allocate(size)) : nullptr;
  return *pointer || !size ? hipSuccess : Fail(hipErrorOutOfMemory);
}

hipError_t hipFree(void *pointer) {
  const std::lock_guard lock(the_device);
  if (pointer) Free(As<u64>(pointer));
  return hipSuccess;
}

hipError_t hipHostMalloc(void **pointer, size_t size, unsigned) {
  const std::lock_guard lock(the_device);
  *pointer = AllocatePinned(size);
  return *pointer ? hipSuccess : Fail(hipErrorOutOfMemory);
}

hipError_t hipHostFree(void *pointer) {
  const std::lock_guard lock(the_device);
  if (pointer) FreePinned(pointer);
  return hipSuccess;
}

hipError_t hipMemcpy(void *to, const void *from, size_t size, hipMemcpyKind kind) {
  const std::lock_guard lock(the_device);
  if (size == 0) return hipSuccess;
  const auto is_on_device = [&](const void *pointer, hipMemcpyKind one_way) {
    if (kind == hipMemcpyDefault) return IsOnDevice(As<u64>(pointer));
    return kind == one_way || kind == hipMemcpyDeviceToDevice;
  };
  std::memmove(Side(to, size, is_on_device(to, hipMemcpyHostToDevice)),
               Side(from, size, is_on_device(from, hipMemcpyDeviceToHost)), size);
  return hipSuccess;
}

hipError_t hipMemcpyAsync(void *to, const void *from, size_t size, hipMemcpyKind kind,
                          hipStream_t) {
  return hipMemcpy(to, from, size, kind);
}

hipError_t hipMemsetAsync(void *to, int value, size_t size, hipStream_t) {
  const std::lock_guard lock(the_device);
  if (size) std::memset(Side(to, size, true), value, size);
  return hipSuccess;
}

// Streams and events.

hipError_t hipStreamSynchronize(hipStream_t) { return hipSuccess; }
hipError_t hipStreamWaitEvent(hipStream_t, hipEvent_t, unsigned) { return hipSuccess; }
hipError_t hipEventRecord(hipEvent_t, hipStream_t) { return hipSuccess; }
hipError_t hipEventSynchronize(hipEvent_t) { return hipSuccess; }
hipError_t hipEventDestroy(hipEvent_t event) { return std::free(event), hipSuccess; }

hipError_t hipEventCreateWithFlags(hipEvent_t *event, unsigned) {
  return *event = static_cast<hipEvent_t>(std::malloc(1)), hipSuccess;
}

// No stream ever captures a graph.

hipError_t hipStreamIsCapturing(hipStream_t, hipStreamCaptureStatus *status) {
  return *status = hipStreamCaptureStatusNone, hipSuccess;
}

hipError_t hipThreadExchangeStreamCaptureMode(hipStreamCaptureMode *mode) {
  thread_local hipStreamCaptureMode current = hipStreamCaptureModeGlobal;
  return std::swap(*mode, current), hipSuccess;
}

hipError_t hipStreamGetCaptureInfo_v2(hipStream_t, hipStreamCaptureStatus *, unsigned long long *,
                                      hipGraph_t *, const hipGraphNode_t **, size_t *) {
  Stop("graphs are not emulated");
}

hipError_t hipUserObjectCreate(hipUserObject_t *, void *, hipHostFn_t, unsigned, unsigned) {
  Stop("graphs are not emulated");
}

hipError_t hipGraphRetainUserObject(hipGraph_t, hipUserObject_t, unsigned, unsigned) {
  Stop("graphs are not emulated");
}

}  // extern "C"
