// The few parts of pybind11's interface that the kit needs, on Python's own C API. pybind11 itself
// would triple the time that every project's module takes to compile.
#pragma once

#include <Python.h>
#include <daliforge/detail/instance.h>

#include <utility>

namespace daliforge::detail::py {

class object;

// A borrowed reference.
class handle {
 public:
  handle(PyObject *pointer = nullptr) : pointer_(pointer) {}

  PyObject *ptr() const { return pointer_; }
  bool is_none() const { return pointer_ == Py_None; }
  object attr(const char *name) const;
  object operator[](Py_ssize_t index) const;
  template <class... Values>
  object operator()(const Values &...values) const;
  // Raises TypeError for a value that does not fit.
  template <class T>
  T cast() const;

 protected:
  PyObject *pointer_;
};

// A reference of its own.
class object : public handle {
 public:
  object() = default;
  object(handle other) : handle(other) { Py_XINCREF(pointer_); }
  object(const object &other) : object(handle(other)) {}
  object(object &&other) noexcept : handle(other.release()) {}
  ~object() { Py_DecRef(pointer_); }
  object &operator=(object other) noexcept { return std::swap(pointer_, other.pointer_), *this; }

  PyObject *release() { return std::exchange(pointer_, nullptr); }
  // Takes over the result of a function of Python's, and throws if that has failed.
  static object Own(PyObject *result);
};

struct gil_scoped_acquire {
  ~gil_scoped_acquire() { PyGILState_Release(state); }
  const PyGILState_STATE state = PyGILState_Ensure();
};

struct gil_scoped_release {
  explicit gil_scoped_release(bool worth_it = true)
      : state(worth_it ? PyEval_SaveThread() : nullptr) {}
  ~gil_scoped_release() {
    if (state) PyEval_RestoreThread(state);
  }
  PyThreadState *const state;
};

// Carries Python's pending exception through C++.
class error_already_set : public std::exception {
 public:
  error_already_set() { PyErr_Fetch(&parts_[0], &parts_[1], &parts_[2]); }
  error_already_set(const error_already_set &other) {
    const gil_scoped_acquire gil;
    for (int i = 0; i < 3; i++) Py_IncRef(parts_[i] = other.parts_[i]);
  }
  ~error_already_set() override {
    const gil_scoped_acquire gil;
    for (PyObject *part : parts_) Py_DecRef(part);
  }
  const char *what() const noexcept override { return "Python has raised an exception"; }

  void restore() const {
    for (PyObject *part : parts_) Py_IncRef(part);
    PyErr_Restore(parts_[0], parts_[1], parts_[2]);
  }

 private:
  PyObject *parts_[3];
};

[[gnu::noinline]] inline void Check(bool succeeded) {
  if (!succeeded) throw error_already_set();
}

inline object object::Own(PyObject *result) {
  if (!result) Check(false);
  object owner;
  owner.pointer_ = result;
  return owner;
}

inline object none() { return handle(Py_None); }

template <class T>
object cast(const T &value) {
  if constexpr (std::is_base_of_v<handle, T>) {
    return handle(value);
  } else if constexpr (std::is_same_v<T, bool>) {
    return handle(value ? Py_True : Py_False);
  } else if constexpr (std::is_floating_point_v<T>) {
    return object::Own(PyFloat_FromDouble(value));
  } else if constexpr (std::is_integral_v<T>) {
    return object::Own(std::is_signed_v<T> ? PyLong_FromLongLong(value) : PyLong_FromSize_t(value));
  } else if constexpr (std::is_convertible_v<T, const char *>) {
    const char *text = value;
    return text ? object::Own(PyUnicode_FromString(text)) : none();
  } else if constexpr (std::is_same_v<T, std::string>) {
    return object::Own(PyUnicode_FromStringAndSize(value.data(), value.size()));
  } else {
    object items = object::Own(PyList_New(0));
    for (const auto &item : value) Check(!PyList_Append(items.ptr(), cast(item).ptr()));
    return items;
  }
}

struct dict : handle {};

struct list : object {
  list() : object(Own(PyList_New(0))) {}
  void append(handle item) { Check(!PyList_Append(pointer_, item.ptr())); }
};

struct tuple : object {
  explicit tuple(size_t size) : object(Own(PyTuple_New(size))) {}
  // Once for each index.
  void set(size_t index, object item) { PyTuple_SET_ITEM(pointer_, index, item.release()); }
};

// A tuple of a sequence's items, which no other thread can change.
inline object Frozen(handle sequence) { return object::Own(PySequence_Tuple(sequence.ptr())); }

template <class... Values>
object make_tuple(const Values &...values) {
  return object::Own(PyTuple_Pack(sizeof...(values), cast(values).ptr()...));
}

inline object getattr(handle owner, handle name) {
  return object::Own(PyObject_GetAttr(owner.ptr(), name.ptr()));
}

inline object handle::attr(const char *name) const {
  return object::Own(PyObject_GetAttrString(pointer_, name));
}

inline object handle::operator[](Py_ssize_t index) const {
  return object::Own(PySequence_GetItem(pointer_, index));
}

template <class... Values>
object handle::operator()(const Values &...values) const {
  return object::Own(PyObject_CallFunctionObjArgs(pointer_, py::cast(values).ptr()..., nullptr));
}

[[gnu::noinline]] inline void Expect(bool fits, const char *expected, PyObject *given) {
  if (fits) return;
  PyErr_Clear();
  PyErr_Format(PyExc_TypeError, "expected %s, not %.100R", expected, given);
  Check(false);
}

template <class T>
T handle::cast() const {
  if constexpr (std::is_same_v<T, handle>) {
    return *this;
  } else if constexpr (std::is_same_v<T, dict>) {
    return Expect(PyDict_Check(pointer_), "a dict", pointer_), dict{*this};
  } else if constexpr (std::is_same_v<T, bool>) {
    const int truth = PyObject_IsTrue(pointer_);
    return Check(truth >= 0), truth;
  } else if constexpr (std::is_integral_v<T>) {
    const int64_t value = PyLong_AsLongLong(pointer_);
    const bool fits = int64_t(T(value)) == value && (std::is_signed_v<T> || value >= 0);
    Expect(fits && !(value == -1 && PyErr_Occurred()), "an integer in range", pointer_);
    return T(value);
  } else if constexpr (std::is_same_v<T, std::string_view>) {
    if (PyBytes_Check(pointer_)) return T(PyBytes_AS_STRING(pointer_), Py_SIZE(pointer_));
    if (PyByteArray_Check(pointer_)) return T(PyByteArray_AsString(pointer_), Py_SIZE(pointer_));
    Py_ssize_t size;
    const char *text = PyUnicode_AsUTF8AndSize(pointer_, &size);
    return Expect(text, "bytes or valid text", pointer_), T(text, size);
  } else {
    const object items = Frozen(*this);
    T values(Py_SIZE(items.ptr()));
    for (size_t i = 0; i < values.size(); i++) values[i] = items[i].cast<typename T::value_type>();
    return values;
  }
}

}  // namespace daliforge::detail::py
