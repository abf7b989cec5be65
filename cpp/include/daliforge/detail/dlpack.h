// DLPack capsules: reading another library's tensor, and lending one of ours.
#pragma once

#include <pybind11/pybind11.h>

#include <cstdint>
#include <memory>
#include <vector>

namespace daliforge::detail::dlpack {

namespace py = pybind11;

#if DALIFORGE_HIP
constexpr int kGpu = 10;
#else
constexpr int kGpu = 2;
#endif

constexpr const char *kCapsuleName = "dltensor";

// The binary layout of DLManagedTensor.
struct Tensor {
  void *data;
  int32_t device_type, device_id;
  int32_t dimensions;
  uint8_t type_code, type_bits;
  uint16_t type_lanes;
  int64_t *shape, *strides;
  uint64_t byte_offset;
  void *context;
  void (*deleter)(Tensor *);
};

// (address, type code, bits, shape, strides or None). The capsule stays unused, so the memory is
// valid for as long as the caller keeps it.
inline py::tuple Read(const py::capsule &capsule) {
  const auto *tensor = static_cast<Tensor *>(PyCapsule_GetPointer(capsule.ptr(), kCapsuleName));
  if (!tensor) throw py::error_already_set();
  const auto listed = [&](const int64_t *values) {
    py::list list;
    for (int axis = 0; axis < tensor->dimensions; axis++) list.append(values[axis]);
    return py::object(list);
  };
  return py::make_tuple(reinterpret_cast<uintptr_t>(tensor->data) + tensor->byte_offset,
                        tensor->type_code, tensor->type_bits * tensor->type_lanes,
                        listed(tensor->shape),
                        tensor->strides ? listed(tensor->strides) : py::none());
}

struct Loan {
  Tensor tensor;
  std::vector<int64_t> shape;
  py::object owner;
};

inline void EndLoan(Tensor *tensor) {
  // The borrower may let go on any thread, and after Python has gone.
  if (!Py_IsInitialized()) return;
  py::gil_scoped_acquire gil;
  delete static_cast<Loan *>(tensor->context);
}

// A dense GPU tensor that keeps `owner` alive.
inline py::capsule Lend(py::object owner, uintptr_t address, int device, uint8_t type_code,
                        uint8_t type_bits, std::vector<int64_t> shape) {
  auto loan = std::make_unique<Loan>(Loan{{}, std::move(shape), std::move(owner)});
  loan->tensor = {reinterpret_cast<void *>(address),
                  kGpu,
                  device,
                  static_cast<int32_t>(loan->shape.size()),
                  type_code,
                  type_bits,
                  1,
                  loan->shape.data(),
                  nullptr,
                  0,
                  loan.get(),
                  EndLoan};
  // A borrower renames the capsule, and then ends the loan itself.
  py::capsule capsule(&loan->tensor, kCapsuleName, [](PyObject *self) {
    if (!PyCapsule_IsValid(self, kCapsuleName)) return;
    EndLoan(static_cast<Tensor *>(PyCapsule_GetPointer(self, kCapsuleName)));
  });
  loan.release();
  return capsule;
}

}  // namespace daliforge::detail::dlpack
