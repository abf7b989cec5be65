// Reads the usual kinds of arrays and numbers without running Python code for each. `_runtime.kit`
// reads all others, and says what is wrong with a bad one.
#pragma once

#include <daliforge/detail/instance.h>
#include <pybind11/pybind11.h>

#include <algorithm>
#include <cstring>

namespace daliforge::detail {

namespace py = pybind11;

inline bool IsList(py::handle value) {
  return PyList_Check(value.ptr()) || PyTuple_Check(value.ptr());
}

// Of a list or a tuple.
inline Span<PyObject *> ItemsOf(py::handle list) {
  return {PySequence_Fast_ITEMS(list.ptr()), PySequence_Fast_GET_SIZE(list.ptr())};
}

#define DALIFORGE_NAME(text)                                        \
  [] {                                                              \
    static PyObject *const name = PyUnicode_InternFromString(text); \
    return py::handle(name);                                        \
  }()

inline py::object CallMethod(py::handle object, py::handle name) {
  PyObject *result = PyObject_CallMethodNoArgs(object.ptr(), name.ptr());
  if (!result) throw py::error_already_set();
  return py::reinterpret_steal<py::object>(result);
}

// One sample or a batch of them, with strides in bytes.
struct Array {
  py::object owner;
  const char *address;
  int gpu = -1, rank = 0;
  int64_t shape[kMaxRank + 1], strides[kMaxRank + 1];
  std::string type;

  void SetRank(const char *name, int64_t dimensions) {
    Require(dimensions <= kMaxRank + 1, "%s must have at most %d dimensions, not %ld", name,
            kMaxRank, dimensions);
    rank = static_cast<int>(dimensions);
  }

  void SetSides(const char *name, py::handle sides, py::handle steps, int64_t step_bytes) {
    SetRank(name, ItemsOf(sides).size);
    for (int axis = 0; axis < rank; axis++) {
      shape[axis] = PyLong_AsLongLong(ItemsOf(sides)[axis]);
      strides[axis] = PyLong_AsLongLong(ItemsOf(steps)[axis]) * step_bytes;
    }
  }

  // `types` has NumPy's name for each of PyTorch's types that an operator can take.
  bool ReadTensor(const char *name, py::handle tensor, py::handle types) {
    PyObject *known =
        PyDict_GetItem(types.ptr(), py::getattr(tensor, DALIFORGE_NAME("dtype")).ptr());
    gpu = CallMethod(tensor, DALIFORGE_NAME("get_device")).cast<int>();
    const bool reachable =
        py::getattr(tensor, gpu < 0 ? DALIFORGE_NAME("is_cpu") : DALIFORGE_NAME("is_cuda")).ptr() ==
        Py_True;
    if (!known || !reachable) return false;
    Require(CallMethod(tensor, DALIFORGE_NAME("is_neg")).ptr() == Py_False,
            "%s is a negated view: pass its resolve_neg()", name);
    type = PyUnicode_AsUTF8(known);
    address =
        reinterpret_cast<char *>(CallMethod(tensor, DALIFORGE_NAME("data_ptr")).cast<int64_t>());
    SetSides(name, py::getattr(tensor, DALIFORGE_NAME("shape")),
             CallMethod(tensor, DALIFORGE_NAME("stride")), SizeOf(TypeNamed(type)));
    return true;
  }

  // bytes and NumPy's arrays. Neither can move its memory while we hold it.
  bool ReadBuffer(const char *name, py::handle object) {
    if (!PyBytes_Check(object.ptr()) &&
        std::strcmp(Py_TYPE(object.ptr())->tp_name, "numpy.ndarray"))
      return false;
    Py_buffer buffer;
    if (PyObject_GetBuffer(object.ptr(), &buffer, PyBUF_RECORDS_RO)) return PyErr_Clear(), false;
    const std::unique_ptr<Py_buffer, void (*)(Py_buffer *)> release(&buffer, PyBuffer_Release);
    const char code = buffer.format[0];
    const char *kind = std::strchr("BHILQ", code)   ? "uint"
                       : std::strchr("bhilq", code) ? "int"
                       : std::strchr("efd", code)   ? "float"
                                                    : nullptr;
    if (!kind || buffer.format[1]) return false;
    type = kind + std::to_string(8 * buffer.itemsize);
    address = static_cast<char *>(buffer.buf);
    SetRank(name, buffer.ndim);
    std::copy_n(buffer.shape, rank, shape);
    std::copy_n(buffer.strides, rank, strides);
    return true;
  }

  // A `views.View`.
  void ReadView(const char *name, const py::tuple &view) {
    address = reinterpret_cast<char *>(view[0].cast<int64_t>());
    SetSides(name, py::object(view[1]), py::object(view[2]), 1);
    type = view[3].cast<std::string>();
    gpu = view[4].is_none() ? -1 : view[4].cast<int>();
    owner = view[5];
  }
};

// Python's own numbers, as doubles or as integers.
class NumberList {
 public:
  explicit NumberList(DType type) : type_(type) {}

  bool Add(PyObject *number) {
    if (is_real() && PyFloat_CheckExact(number)) return Store(PyFloat_AS_DOUBLE(number));
    if (type_ == DType::kBool ? !PyBool_Check(number) : !PyLong_Check(number)) return false;
    int overflow;
    const int64_t value = PyLong_AsLongLongAndOverflow(number, &overflow);
    return !overflow && (is_real() ? Store(static_cast<double>(value)) : Store(value));
  }

  // With `count` other than -1, the list must have that length.
  bool AddAll(py::handle list, int64_t count = -1) {
    if (!IsList(list) || (count >= 0 && ItemsOf(list).size != count)) return false;
    for (PyObject *number : ItemsOf(list)) {
      if (!Add(number)) return false;
    }
    return true;
  }

  Numbers Part(int64_t first, int64_t count) const {
    return {is_real() ? DType::kFloat64 : DType::kInt64, bytes_.data() + 8 * first, count};
  }
  Numbers All() const { return Part(0, bytes_.size() / 8); }

 private:
  bool is_real() const { return type_ == DType::kFloat32 || type_ == DType::kFloat64; }

  template <class T>
  bool Store(T value) {
    bytes_.append(reinterpret_cast<const char *>(&value), sizeof value);
    return true;
  }

  DType type_;
  std::string bytes_;  // One number needs no allocation.
};

}  // namespace daliforge::detail
