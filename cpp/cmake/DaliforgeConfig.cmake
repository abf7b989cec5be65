# The CMake side of daliforge. After project(... LANGUAGES CXX), find_package(Daliforge CONFIG
# REQUIRED) enables CUDA or HIP for `.cu` files and offers:
#
#   daliforge_add_kernels(<name> <source>... [LINK <library>...])   a static library
#   daliforge_add_plugin(<source>... [LINK <library>...])           the DALI plugin, target `plugin`
#   daliforge_add_module(<source>... [LINK <library>...])           the pybind11 module `_native`
#
# daliforge passes the DALIFORGE_* variables; see python/daliforge/builder/cmake.py.

include_guard(GLOBAL)

if(NOT DEFINED DALIFORGE_LANGUAGE)
  message(FATAL_ERROR
    "Run `daliforge build` or `pip install -e .`: they give CMake the DALI tree and the compilers.")
endif()

enable_language(CXX ${DALIFORGE_LANGUAGE})
get_property(_daliforge_started GLOBAL PROPERTY DALIFORGE_STARTED)
if(NOT _daliforge_started) # The project has a CMAKE_PROJECT_INCLUDE of its own.
  include("${CMAKE_CURRENT_LIST_DIR}/DaliforgeProject.cmake")
endif()

# Set only now, so that CMake's checks of the compilers do not fail on a project's flag.
if(CMAKE_C_COMPILER AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  enable_language(C) # Now, or a dependency that enables it would not get the flags.
  string(APPEND CMAKE_C_FLAGS " ${DALIFORGE_C_FLAGS}")
endif()
string(APPEND CMAKE_CXX_FLAGS " ${DALIFORGE_CXX_FLAGS}")
string(APPEND CMAKE_${DALIFORGE_LANGUAGE}_FLAGS " ${DALIFORGE_DEVICE_FLAGS}")

# DALI's headers and the GPU runtime's, for sources of any language.
add_library(daliforge::headers INTERFACE IMPORTED GLOBAL)
# A few of DALI's headers include others as "include/dali/...".
cmake_path(GET DALIFORGE_DALI_INCLUDE_DIR PARENT_PATH _dali_tree)
target_include_directories(daliforge::headers INTERFACE "${DALIFORGE_DALI_INCLUDE_DIR}" "${_dali_tree}")
target_compile_features(daliforge::headers INTERFACE cxx_std_${DALIFORGE_CXX_STANDARD})
if(DALIFORGE_LANGUAGE STREQUAL "CUDA")
  target_include_directories(daliforge::headers INTERFACE ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
  # CMake links the runtime only where a `.cu` file is; DALI's headers call it from C++ too.
  set(_folders ${CMAKE_CUDA_IMPLICIT_LINK_DIRECTORIES} ${CMAKE_CUDA_HOST_IMPLICIT_LINK_DIRECTORIES})
  find_library(DALIFORGE_GPU_RUNTIME cudart_static REQUIRED NO_DEFAULT_PATH PATHS ${_folders})
  cmake_path(GET DALIFORGE_GPU_RUNTIME PARENT_PATH _runtime_dir)
  if(EXISTS "${_runtime_dir}/libcudadevrt.a") # For kernels that launch kernels.
    target_link_libraries(daliforge::headers INTERFACE "${_runtime_dir}/libcudadevrt.a")
  endif()
  target_link_libraries(daliforge::headers INTERFACE "${DALIFORGE_GPU_RUNTIME}" rt pthread dl)
  target_link_directories(daliforge::headers INTERFACE "${_runtime_dir}")

  # A stub, so that the wheel builds without a driver and then loads the node's own.
  find_library(CUDA_cuda_driver_LIBRARY cuda NO_DEFAULT_PATH
               PATHS ${CMAKE_LIBRARY_PATH} "${_runtime_dir}/stubs" ${_folders})
  if(DALIFORGE_CUDA_LIBRARIES)
    find_package(CUDAToolkit REQUIRED GLOBAL)
  elseif(CUDA_cuda_driver_LIBRARY AND NOT TARGET CUDA::cuda_driver)
    add_library(CUDA::cuda_driver SHARED IMPORTED GLOBAL)
    set_target_properties(CUDA::cuda_driver PROPERTIES IMPORTED_IMPLIB "${CUDA_cuda_driver_LIBRARY}")
  endif()
else()
  include("${CMAKE_CURRENT_LIST_DIR}/DaliforgeHip.cmake")
endif()

function(_daliforge_add_target name kind)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "" LINK)
  if(kind STREQUAL "EXECUTABLE")
    add_executable(${name} ${arg_UNPARSED_ARGUMENTS})
  else()
    add_library(${name} ${kind} ${arg_UNPARSED_ARGUMENTS})
  endif()
  target_link_libraries(${name} PUBLIC ${arg_LINK} daliforge::headers)
  set_target_properties(${name} PROPERTIES
    POSITION_INDEPENDENT_CODE ON VISIBILITY_INLINES_HIDDEN ON CUDA_RUNTIME_LIBRARY None)
  foreach(language IN ITEMS CXX ${DALIFORGE_LANGUAGE})
    # The project may ask for a later standard than DALI's, but not for an earlier one.
    set(standard "${CMAKE_${language}_STANDARD}")
    if(NOT standard GREATER DALIFORGE_CXX_STANDARD OR standard EQUAL 98)
      set(standard ${DALIFORGE_CXX_STANDARD})
    endif()
    set_target_properties(${name} PROPERTIES ${language}_STANDARD ${standard}
      ${language}_STANDARD_REQUIRED ON ${language}_VISIBILITY_PRESET hidden)
  endforeach()
  list(FILTER arg_UNPARSED_ARGUMENTS INCLUDE REGEX "\\.cu$")
  set_property(SOURCE ${arg_UNPARSED_ARGUMENTS} PROPERTY LANGUAGE ${DALIFORGE_LANGUAGE})
endfunction()

# Link and install a library so that it runs on any manylinux host and exports nothing by accident.
function(_daliforge_ship name)
  set_target_properties(${name} PROPERTIES LINKER_LANGUAGE CXX)
  _daliforge_link_options(${name} -static-libstdc++ LINKER:--exclude-libs=ALL LINKER:--as-needed
    LINKER:--gc-sections LINKER:--allow-shlib-undefined)
  set(rpath "$ORIGIN" ${ARGN} ${DALIFORGE_RPATH})
  if(DALIFORGE_EDITABLE)
    # The copy keeps the build's RPATH, and so finds each library where the linker did.
    set_target_properties(${name} PROPERTIES BUILD_RPATH "${rpath}")
    install(PROGRAMS "$<TARGET_FILE:${name}>" DESTINATION "${DALIFORGE_INSTALL_DIR}")
  else()
    set_target_properties(${name} PROPERTIES BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH "${rpath}")
    install(TARGETS ${name} LIBRARY DESTINATION "${DALIFORGE_INSTALL_DIR}")
  endif()
endfunction()

# Options for the final link alone. With separable compilation, nvcc links the device code first.
function(_daliforge_link_options name)
  foreach(option IN LISTS ARGN)
    target_link_options(${name} PRIVATE "$<HOST_LINK:${option}>")
  endforeach()
endfunction()

function(daliforge_add_kernels name)
  _daliforge_add_target(${name} STATIC ${ARGN})
endfunction()

function(daliforge_add_plugin)
  if(NOT DALIFORGE_HAS_PIPELINE)
    return()
  endif()
  _daliforge_add_target(plugin MODULE ${ARGN})
  set_target_properties(plugin PROPERTIES OUTPUT_NAME "${DALIFORGE_PACKAGE}_plugin")
  target_compile_definitions(plugin PRIVATE DALIFORGE_DALI_VERSION=${DALIFORGE_DALI_VERSION})
  target_link_directories(plugin PRIVATE "${DALIFORGE_DALI_LIB_DIR}")
  foreach(library IN ITEMS dali dali_core dali_kernels dali_operators)
    if(EXISTS "${DALIFORGE_DALI_LIB_DIR}/lib${library}.so")
      target_link_libraries(plugin PRIVATE ${library})
    endif()
  endforeach()
  _daliforge_link_options(plugin LINKER:--no-undefined)
  _daliforge_ship(plugin "$ORIGIN/../nvidia/dali")
endfunction()

function(daliforge_add_module)
  _daliforge_add_target(_native MODULE ${ARGN})
  set_target_properties(_native PROPERTIES PREFIX "" SUFFIX "${DALIFORGE_MODULE_SUFFIX}")
  target_include_directories(_native SYSTEM PRIVATE
    "${DALIFORGE_PYBIND11_INCLUDE_DIR}" "${DALIFORGE_PYTHON_INCLUDE_DIR}")
  # Only Python's own symbols may be left for the loader. Only GNU ld can be given such a list.
  if(CMAKE_CXX_COMPILER_LINKER_ID STREQUAL "GNU" AND NOT CMAKE_CXX_FLAGS MATCHES "-fuse-ld=")
    file(CREATE_LINK "${DALIFORGE_PYTHON_SYMBOLS}" "${CMAKE_BINARY_DIR}/python-symbols" SYMBOLIC)
    _daliforge_link_options(_native LINKER:--no-undefined LINKER:@python-symbols)
  endif()
  _daliforge_ship(_native)
endfunction()

include("${CMAKE_CURRENT_LIST_DIR}/DaliforgeKit.cmake")
