cmake_minimum_required(VERSION 3.18)
project(DALI LANGUAGES CXX CUDA)

if(NOT CMAKE_CUDA_COMPILER_ID STREQUAL "NVIDIA")
  message(FATAL_ERROR "Like DALI, this tree takes only a compiler that CMake calls NVIDIA.")
endif()
foreach(feature BUILD_TEST BUILD_CVCUDA BUILD_NVJPEG2K WITH_DYNAMIC_NVIMGCODEC FORMAT_PYTHON_STUB_FILES)
  option(${feature} "On by default, as in DALI" ON)
endforeach()
if(BUILD_TEST OR FORMAT_PYTHON_STUB_FILES)
  message(FATAL_ERROR "DALI would compile its tests, or run black.")
endif()

set(CMAKE_CUDA_STANDARD 17)
set(CMAKE_CUDA_ARCHITECTURES ${CUDA_TARGET_ARCHS})
set(CMAKE_CUDA_FLAGS "${CMAKE_CUDA_FLAGS} --compiler-options \"-fvisibility=hidden -Wno-free-nonheap-object\" --Wno-deprecated-gpu-targets -Xfatbin -compress-all")

set(package "${PROJECT_BINARY_DIR}/dali/python")
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${package}/nvidia/dali")
include_directories(include third_party/cutlass/include)

# DALI writes its stubs of CUDA's libraries with whichever `python` is on PATH, and libclang.
add_custom_command(
  OUTPUT functions.txt
  COMMAND python "${PROJECT_SOURCE_DIR}/internal_tools/list_functions.py"
          "${PROJECT_SOURCE_DIR}/include/dali/core/answer.h" functions.txt)
add_library(dali SHARED dali/host.cc dali/kernel.cu functions.txt)
include(cmake/Dependencies.cmake)

add_custom_target(dali_python)
foreach(version IN LISTS PYTHON_VERSIONS)
  execute_process(COMMAND python${version}-config --help OUTPUT_QUIET RESULT_VARIABLE status)
  if(status EQUAL 0) # Otherwise DALI skips that Python, too.
    execute_process(COMMAND python${version}-config --extension-suffix
                    OUTPUT_VARIABLE suffix OUTPUT_STRIP_TRAILING_WHITESPACE)
    execute_process(COMMAND python${version}-config --includes
                    OUTPUT_VARIABLE includes OUTPUT_STRIP_TRAILING_WHITESPACE)
    separate_arguments(includes)
    add_library(backend_${version} MODULE dali/python/backend_impl.cc)
    set_target_properties(backend_${version} PROPERTIES
                          PREFIX "" OUTPUT_NAME backend_impl SUFFIX "${suffix}")
    target_compile_options(backend_${version} PRIVATE ${includes})
    target_link_libraries(backend_${version} PRIVATE dali)
    add_dependencies(dali_python backend_${version})
  endif()
endforeach()

file(STRINGS VERSION DALI_VERSION)
string(REGEX MATCH "^[0-9]+" CUDA_MAJOR "${CMAKE_CUDA_COMPILER_VERSION}")
configure_file(dali/python/setup.py.in "${package}/setup.py")
configure_file(dali/python/__init__.py.in "${package}/nvidia/dali/__init__.py")
file(COPY include DESTINATION "${package}/nvidia/dali")
file(COPY dali/python/MANIFEST.in tools/tfrecord2idx DESTINATION "${package}")
file(WRITE "${package}/nvidia/dali/test/dali_test.bin" "")

# The last step of `make` imports the new package, and so needs all that it requires.
add_custom_target(
  stubs ALL
  COMMAND PYTHONPATH=${package} ${PYTHON_STUBGEN_INTERPRETER}
          "${PROJECT_SOURCE_DIR}/internal_tools/write_stubs.py" "${package}/nvidia/dali")
add_dependencies(stubs dali_python)
