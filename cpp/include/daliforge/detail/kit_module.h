// The kit's functions in the Python module. Include this in one file only.
#pragma once

#include <daliforge/detail/array_call.h>
#include <daliforge/detail/dlpack.h>
#include <daliforge/detail/python_functions.h>

namespace daliforge::detail {

void Publish(const Definition &definition) { Published().push_back(&definition); }

inline std::string DescribeAll() {
  std::string all = "[";
  for (const Definition *one : Published())
    all.append(all.size() > 1 ? "," : "").append(DescribeAsJson(*one));
  return all += "]";
}

inline py::object RunOnArrays(std::string_view name, py::dict values, py::handle place,
                              py::handle seed, py::handle key, bool stacked) {
  ArrayCall call(name);
  py::object result;
  try {
    result = call.Run(values, place, seed, key, stacked);
  } catch (const std::exception &) {
    call.Finish();
    throw;
  }
  call.Finish();
  return result;
}

// The address of a bytes-like object, which the caller keeps alive.
inline int64_t AddressOf(py::handle object) {
  Py_buffer buffer;
  py::Check(!PyObject_GetBuffer(object.ptr(), &buffer, PyBUF_SIMPLE));
  const int64_t address = reinterpret_cast<int64_t>(buffer.buf);
  PyBuffer_Release(&buffer);
  return address;
}

inline bool RunsOnGpu(std::string_view name) { return Named(name).runs_on_gpu(); }

inline bool SamplesAreIndependent(std::string_view name) {
  return Named(name).variants[0].functions.samples_are_independent;
}

inline bool CheckConstants(std::string_view name, py::dict constants) {
  return ArrayCall(name).Prepare(constants).Draws();
}

template <class State, class Use>
void UseState(std::string_view name, py::dict constants, const Use &use) {
  ArrayCall call(name);
  use(*static_cast<const State *>(call.Prepare(constants).Prepare()));
}

inline void DefineKit(py::handle m) {
  constexpr bool kUnlocked = true;
  py::Define<DescribeAll>(m, "describe");
  py::Define<RunsOnGpu>(m, "runs_on_gpu");
  py::Define<SamplesAreIndependent>(m, "samples_are_independent");
  py::Define<CheckConstants>(m, "check");
  py::Define<RunOnArrays>(m, "run");
  py::Define<AddressOf>(m, "address_of");
  py::Define<Allocate, kUnlocked>(m, "allocate");
  py::Define<Free, kUnlocked>(m, "free");
  py::Define<CopyAndWait, kUnlocked>(m, "copy_and_wait");
  py::Define<Await, kUnlocked>(m, "await_stream");
  py::Define<Record, kUnlocked>(m, "record");
  py::Define<AwaitEvent, kUnlocked>(m, "await_event");
  py::Define<IgnoreOthersCaptures, kUnlocked>(m, "ignore_others_captures");
  py::Define<dlpack::Read>(m, "read_dlpack");
  py::Define<dlpack::Lend>(m, "lend_dlpack");
  py::setattr(m, "DLPACK_GPU", py::cast(dlpack::kGpu));
}

}  // namespace daliforge::detail
