// For a project that adds pybind11 functions of its own to the kit's. Include this in one file,
// and name that file after MODULE in daliforge_add_operators():
//
//   PYBIND11_MODULE(_native, m) {
//     daliforge::BindOperators(m);
//     m.def("version", [] { return 3; });
//   }
#pragma once

#include <daliforge/detail/array_call.h>
#include <daliforge/detail/dlpack.h>

namespace daliforge {
namespace detail {

void Publish(const Definition &definition) { Published().push_back(&definition); }

inline std::string DescribeAll() {
  std::string all;
  for (const Definition *one : Published()) all += (all.empty() ? "" : ",") + DescribeAsJson(*one);
  return "[" + all + "]";
}

inline py::object RunOnArrays(std::string_view name, const py::dict &values, py::handle place,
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
  if (PyObject_GetBuffer(object.ptr(), &buffer, PyBUF_SIMPLE)) throw py::error_already_set();
  const int64_t address = reinterpret_cast<int64_t>(buffer.buf);
  PyBuffer_Release(&buffer);
  return address;
}

}  // namespace detail

// Calls use(state) with the State that operator `name` makes from these constant arguments, which
// are in the form that `_runtime.kit.constants` returns.
template <class State, class Use>
void WithState(const std::string &name, const pybind11::dict &constants, const Use &use) {
  detail::ArrayCall call(name);
  use(*static_cast<const State *>(call.Prepare(constants).Prepare()));
}

// It registers no types, so any number of variants and projects can be loaded side by side.
inline void BindOperators(pybind11::module_ &m) {
  using namespace detail;
  py::register_local_exception_translator([](std::exception_ptr thrown) {
    try {
      if (thrown) std::rethrow_exception(thrown);
    } catch (const WrongType &error) {
      PyErr_SetString(PyExc_TypeError, error.what());
    }
  });
  m.def("describe", DescribeAll);
  m.def("runs_on_gpu", [](std::string_view name) { return Named(name).runs_on_gpu(); });
  m.def("samples_are_independent", [](std::string_view name) {
    return Named(name).variants[0].functions.samples_are_independent;
  });
  m.def("check", [](std::string_view name, const py::dict &constants) {
    return ArrayCall(name).Prepare(constants).Draws();
  });
  m.def("run", RunOnArrays);
  m.def("address_of", AddressOf);
  const py::call_guard<py::gil_scoped_release> unlocked;
  m.def("allocate", Allocate, unlocked);
  m.def("free", Free, unlocked);
  m.def("copy_and_wait", CopyAndWait, unlocked);
  m.def("await_stream", Await, unlocked);
  m.def("record", Record, unlocked);
  m.def("await_event", AwaitEvent, unlocked);
  m.def("ignore_others_captures", IgnoreOthersCaptures, unlocked);
  m.def("read_dlpack", dlpack::Read);
  m.def("lend_dlpack", dlpack::Lend);
  m.attr("DLPACK_GPU") = dlpack::kGpu;
}

}  // namespace daliforge
