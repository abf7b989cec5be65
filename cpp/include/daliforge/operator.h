// The operator kit: one struct becomes a DALI operator and a Python function, on the CPU and the
// GPU. The struct describes one sample. daliforge's manual explains it in docs/kit.md.
//
//   struct Invert {
//     Input<uint8_t> image{"image", "Any shape."};
//     Output<uint8_t> output{"inverted", "The same shape."};
//
//     DALIFORGE_HOST_DEVICE uint8_t Element(int64_t i) const { return 255 - image[i]; }
//   };
//   DALIFORGE_OPERATOR(Invert, "Subtracts each value from 255.");
#pragma once

#include <daliforge/detail/erase.h>
#include <daliforge/fields.h>

#ifndef DALIFORGE_PACKAGE
#error "daliforge: name this file in daliforge_add_operators() in CMakeLists.txt"
#endif

// Declares the operator `<package>__Name`. For a template, list its element types after the help.
// The variable's name tells the build which schemas a plugin has, as DALI_SCHEMA's function does.
#define DALIFORGE_OPERATOR(Name, help, ...)                                                  \
  bool DALIFORGE_SCHEMA_OF_##Name = ::daliforge::detail::DeclareStruct<Name, ##__VA_ARGS__>( \
      {DALIFORGE_PACKAGE, #Name, help, true, __FILE__, __LINE__})

// The same, for a part of another operator. The package does not export it.
#define DALIFORGE_PRIVATE_OPERATOR(Name, help, ...)                                          \
  bool DALIFORGE_SCHEMA_OF_##Name = ::daliforge::detail::DeclareStruct<Name, ##__VA_ARGS__>( \
      {DALIFORGE_PACKAGE, #Name, help, true, __FILE__, __LINE__, true})

// The same, for a function on arrays that has no DALI operator.
#define DALIFORGE_ARRAY_FUNCTION(Name, help, ...)                                              \
  bool DALIFORGE_FUNCTION_OF_##Name = ::daliforge::detail::DeclareStruct<Name, ##__VA_ARGS__>( \
      {DALIFORGE_PACKAGE, #Name, help, false, __FILE__, __LINE__})
