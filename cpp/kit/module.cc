// The Python module of a project that has no pybind11 functions of its own.
#include <daliforge/module.h>

PYBIND11_MODULE(_native, m) { daliforge::BindOperators(m); }
