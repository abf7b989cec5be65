// The Python module of a project that has no pybind11 functions of its own.
#include <daliforge/detail/kit_module.h>

PyMODINIT_FUNC PyInit__native() {
  return daliforge::detail::py::MakeModule(daliforge::detail::DefineKit);
}
