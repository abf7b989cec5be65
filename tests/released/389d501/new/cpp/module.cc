#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>

#include <vector>

#include "brighten.h"

namespace py = pybind11;
using Bytes = py::array_t<uint8_t, py::array::c_style>;

PYBIND11_MODULE(_native, m) {
  m.def("brighten", [](const Bytes &images, int amount, bool gpu) {
    Bytes result(std::vector<py::ssize_t>(images.shape(), images.shape() + images.ndim()));
    const auto run = gpu ? demo_ops_impl::BrightenThroughGpu : demo_ops_impl::BrightenCpu;
    run(result.mutable_data(), images.data(), images.size(), amount);
    return result;
  });
}
