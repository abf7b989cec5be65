cmake_minimum_required(VERSION 3.18)
project(DALI LANGUAGES CXX CUDA)

if(NOT CMAKE_CUDA_COMPILER_ID STREQUAL "NVIDIA")
  message(FATAL_ERROR "Like DALI, this tree takes only a compiler that CMake calls NVIDIA.")
endif()
foreach(feature BUILD_TEST BUILD_BENCHMARK BUILD_CVCUDA WITH_DYNAMIC_NVIMGCODEC)
  option(${feature} "On by default, as in DALI" ON)
  if(${feature})
    message(FATAL_ERROR "${feature} is on.")
  endif()
endforeach()

set(CMAKE_CUDA_STANDARD 17)
set(CMAKE_CUDA_ARCHITECTURES ${CUDA_TARGET_ARCHS})
set(CMAKE_CUDA_FLAGS "${CMAKE_CUDA_FLAGS} --compiler-options \"-fvisibility=hidden -Wno-free-nonheap-object\" --Wno-deprecated-gpu-targets -Xfatbin -compress-all")

set(package "${PROJECT_BINARY_DIR}/dali/python")
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${package}/nvidia/dali")
include_directories(include third_party/cutlass/include)

find_library(ANSWER answer REQUIRED)
add_library(dali SHARED dali/host.cc dali/kernel.cu)
target_link_libraries(dali PRIVATE "${ANSWER}")

foreach(version IN LISTS PYTHON_VERSIONS)
  execute_process(COMMAND python${version}-config --extension-suffix
                  OUTPUT_VARIABLE suffix OUTPUT_STRIP_TRAILING_WHITESPACE RESULT_VARIABLE status)
  if(status EQUAL 0) # Otherwise DALI skips that Python, too.
    execute_process(COMMAND python${version}-config --includes
                    OUTPUT_VARIABLE includes OUTPUT_STRIP_TRAILING_WHITESPACE)
    separate_arguments(includes)
    add_library(backend_${version} MODULE dali/python/backend_impl.cc)
    set_target_properties(backend_${version} PROPERTIES
                          PREFIX "" OUTPUT_NAME backend_impl SUFFIX "${suffix}")
    target_compile_options(backend_${version} PRIVATE ${includes})
    target_link_libraries(backend_${version} PRIVATE dali)
  endif()
endforeach()

file(STRINGS VERSION DALI_VERSION)
string(REGEX MATCH "^[0-9]+" CUDA_MAJOR "${CMAKE_CUDA_COMPILER_VERSION}")
configure_file(dali/python/setup.py.in "${package}/setup.py")
configure_file(dali/python/__init__.py.in "${package}/nvidia/dali/__init__.py")
file(COPY include DESTINATION "${package}/nvidia/dali")
