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

// (package, fields, whether it is random, its DALI device on the GPU or None). The fields are those
// of
// `_runtime.kit.declared.Field`.
inline py::tuple Describe(const std::string &name) {
  const Definition &definition = Named(name);
  py::list fields;
  for (const Field &field : definition.variants[0].fields) {
    if (field.role == Role::kScratch || field.role == Role::kRandom) continue;
    const char *role = field.role == Role::kInput    ? "input"
                       : field.role == Role::kOutput ? "output"
                                                     : "argument";
    const char *type = field.role == Role::kText ? "str" : NameOf(field.type);
    fields.append(py::make_tuple(role, field.name, type, field.extent,
                                 bool(field.traits & kRequired), bool(field.traits & kOnHost),
                                 bool(field.traits & kPerSample)));
  }
  py::object device = py::none();
  if (definition.runs_on_gpu()) device = py::str(definition.is_mixed() ? "mixed" : "gpu");
  return py::make_tuple(definition.package, fields, definition.random >= 0, device);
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
  detail::ArrayCall call(name, constants);
  use(*static_cast<const State *>(call.Prepare()));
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
  m.def("describe", Describe);
  m.def("check", [](const std::string &name, const py::dict &constants) {
    ArrayCall(name, constants).Prepare();
  });
  m.def("run", [](const std::string &name, const py::dict &constants, py::handle batch,
                  py::handle place) { return ArrayCall(name, constants).Run(batch, place); });
  m.def("address_of", AddressOf);
  const py::call_guard<py::gil_scoped_release> unlocked;
  m.def("allocate", Allocate, unlocked);
  m.def("free", Free, unlocked);
  m.def("copy_and_wait", CopyAndWait, unlocked);
  m.def("await_stream", Await, unlocked);
  m.def("read_dlpack", dlpack::Read);
  m.def("lend_dlpack", dlpack::Lend);
  m.attr("DLPACK_GPU") = dlpack::kGpu;
}

}  // namespace daliforge
