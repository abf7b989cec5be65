// For the module's own functions, which take a `places.Place` and the addresses of its memory.
#pragma once

#include <daliforge/module.h>

namespace daliforge_ops {

inline uint8_t *BytesAt(int64_t address) {
  return static_cast<uint8_t *>(daliforge::detail::Pointer(address));
}

// Calls work(device) without the GIL. On a GPU, the work is only queued, and the caller keeps the
// result until it is done.
template <class Work>
std::vector<pybind11::object> RunAt(pybind11::handle place, const Work &work) {
  const auto run = [&](auto &device) {
    const pybind11::gil_scoped_release unlocked;
    work(device);
  };
  const int device = place.attr("device").cast<int>();
  if (device < 0)
    return run(daliforge::detail::HostThreads::Shared()), std::vector<pybind11::object>();
  daliforge::detail::CallersGpu gpu(place, device);
  run(gpu);
  return gpu.in_use;
}

}  // namespace daliforge_ops
