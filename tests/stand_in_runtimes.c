// A HIP runtime that only tells its copies apart, and a library and a module that link to one.
#if defined(RUNTIME)
static char copy;
void *hipCopy(void) { return &copy; }
#else
void *hipCopy(void);
void *CopyInUse(void) { return hipCopy(); }
#endif

#if defined(MODULE)
#include <Python.h>
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_native"};
PyObject *PyInit__native(void) { return PyModule_Create(&definition); }
#endif
