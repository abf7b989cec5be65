// Makes C++ functions into Python's, with positional arguments only.
#pragma once

#include <daliforge/detail/python.h>

namespace daliforge::detail::py {

// Makes the exception that is being handled Python's pending one, with the type that pybind11 would
// give it.
inline void Raise() {
  try {
    throw;
  } catch (const error_already_set &error) {
    error.restore();
  } catch (const std::exception &error) {
    const auto *one = &error;
    const bool bad_value = dynamic_cast<const std::invalid_argument *>(one) ||
                           dynamic_cast<const std::domain_error *>(one) ||
                           dynamic_cast<const std::length_error *>(one) ||
                           dynamic_cast<const std::range_error *>(one);
    PyObject *type = dynamic_cast<const WrongType *>(one)             ? PyExc_TypeError
                     : bad_value                                      ? PyExc_ValueError
                     : dynamic_cast<const std::bad_alloc *>(one)      ? PyExc_MemoryError
                     : dynamic_cast<const std::out_of_range *>(one)   ? PyExc_IndexError
                     : dynamic_cast<const std::overflow_error *>(one) ? PyExc_OverflowError
                                                                      : PyExc_RuntimeError;
    PyObject *cause = nullptr, *parts[3];
    try {
      std::rethrow_if_nested(error);
    } catch (...) {
      Raise();
      PyErr_Fetch(&parts[0], &cause, &parts[2]);
      PyErr_NormalizeException(&parts[0], &cause, &parts[2]);
      Py_DecRef(parts[0]), Py_DecRef(parts[2]);
    }
    PyErr_SetString(type, error.what());
    if (!cause) return;
    PyErr_Fetch(&parts[0], &parts[1], &parts[2]);
    PyErr_NormalizeException(&parts[0], &parts[1], &parts[2]);
    PyException_SetCause(parts[1], cause);
    PyErr_Restore(parts[0], parts[1], parts[2]);
  } catch (...) {
    if (!std::current_exception()) throw;  // Python is ending this thread.
    PyErr_SetString(PyExc_RuntimeError, "Caught an unknown exception!");
  }
}

inline void setattr(handle owner, const char *name, handle value) {
  Check(!PyObject_SetAttrString(owner.ptr(), name, value.ptr()));
}

struct Function {
  PyMethodDef method;
  Py_ssize_t arguments;
  object (*call)(PyObject *const *values);
};

inline PyObject *Dispatch(PyObject *capsule, PyObject *const *values, Py_ssize_t count) {
  const auto &function = *static_cast<const Function *>(PyCapsule_GetPointer(capsule, nullptr));
  if (count != function.arguments) {
    return PyErr_Format(PyExc_TypeError, "%s() takes %zd arguments, not %zd",
                        function.method.ml_name, function.arguments, count);
  }
  try {
    return function.call(values).release();
  } catch (...) {
    return Raise(), nullptr;
  }
}

// In a class, the function becomes a method. Like the module, it is never freed.
[[gnu::noinline]] inline void Add(handle scope, const char *name, Py_ssize_t arguments,
                                  object (*call)(PyObject *const *)) {
  const auto dispatch = reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(Dispatch));
  auto *function = new Function{{name, dispatch, METH_FASTCALL, nullptr}, arguments, call};
  const bool is_method = PyType_Check(scope.ptr());
  const object capsule = object::Own(PyCapsule_New(function, nullptr, nullptr)),
               module = scope.attr(is_method ? "__module__" : "__name__"),
               made =
                   object::Own(PyCFunction_NewEx(&function->method, capsule.ptr(), module.ptr()));
  setattr(scope, name, is_method ? object::Own(PyInstanceMethod_New(made.ptr())) : made);
}

template <class Result, class... Arguments>
constexpr auto Positions(Result (*)(Arguments...)) {
  return std::index_sequence_for<Arguments...>();
}

template <bool kUnlocked, class Result, class... Arguments, size_t... kPosition>
object Call(Result (*function)(Arguments...), [[maybe_unused]] PyObject *const *values,
            std::index_sequence<kPosition...>) {
  const auto call = [function](Arguments... arguments) {
    const gil_scoped_release unlocked(kUnlocked);
    return function(std::move(arguments)...);
  };
  if constexpr (std::is_void_v<Result>) {
    return call(handle(values[kPosition]).cast<Arguments>()...), none();
  } else {
    return cast(call(handle(values[kPosition]).cast<Arguments>()...));
  }
}

// With kUnlocked, the function runs without the GIL.
template <auto kFunction, bool kUnlocked = false>
void Define(handle scope, const char *name) {
  Add(scope, name, Positions(kFunction).size(), [](PyObject *const *values) {
    return Call<kUnlocked>(kFunction, values, Positions(kFunction));
  });
}

// The result of PyInit__native.
inline PyObject *MakeModule(void (*fill)(handle module)) {
  static PyModuleDef definition{PyModuleDef_HEAD_INIT, "_native", nullptr, -1, {}, {}, {}, {}, {}};
  try {
    object module = object::Own(PyModule_Create(&definition));
    return fill(module), module.release();
  } catch (...) {
    return Raise(), nullptr;
  }
}

}  // namespace daliforge::detail::py
