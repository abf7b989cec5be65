// For a project that adds pybind11 functions of its own to the kit's. Include this in one file,
// and name that file after MODULE in daliforge_add_operators():
//
//   PYBIND11_MODULE(_native, m) {
//     daliforge::BindOperators(m);
//     m.def("version", [] { return 3; });
//   }
#pragma once

#include <daliforge/detail/kit_module.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

namespace daliforge {

// Calls use(state) with the State that operator `name` makes from these constant arguments, which
// are in the form that `_runtime.kit.constants` returns.
template <class State, class Use>
void WithState(const std::string &name, const pybind11::dict &constants, const Use &use) {
  detail::UseState<State>(name, {constants.ptr()}, use);
}

// It registers no types, so any number of variants and projects can be loaded side by side.
inline void BindOperators(pybind11::module_ &m) {
  pybind11::register_local_exception_translator([](std::exception_ptr thrown) {
    try {
      if (thrown) std::rethrow_exception(thrown);
    } catch (const detail::WrongType &) {
      detail::py::Raise();
    } catch (const detail::py::error_already_set &error) {
      error.restore();
    }
  });
  detail::DefineKit(m.ptr());
}

}  // namespace daliforge
