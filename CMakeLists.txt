cmake_minimum_required(VERSION 3.26)
project(daliforge_ops LANGUAGES CXX)
find_package(Daliforge CONFIG REQUIRED)

daliforge_add_kernels(kernels
  cpp/kernels/cpu/augment.cc
  cpp/kernels/cpu/mix.cc
  cpp/kernels/cpu/resize.cc
  cpp/kernels/draw/arguments.cc
  cpp/kernels/draw/augment.cc
  cpp/kernels/draw/mix.cc
  cpp/kernels/draw/policy.cc
  cpp/kernels/draw/resize.cc
  cpp/kernels/draw/steps.cc
  cpp/kernels/draw/transforms.cc
  cpp/kernels/gpu/launch.cu
  cpp/kernels/gpu/runtime.cc
  cpp/kernels/jobs/augment.cc
  cpp/kernels/jobs/batch.cc
  cpp/kernels/jobs/mix.cc
  cpp/kernels/jobs/passes.cc
  cpp/kernels/jobs/resize.cc
  cpp/kernels/jobs/schedule.cc)
target_include_directories(kernels PUBLIC cpp)

# Pillow's bytes need every product rounded before it is added.
target_compile_options(kernels PUBLIC
  "$<IF:$<COMPILE_LANG_AND_ID:CUDA,NVIDIA>,-fmad=false,-ffp-contract=off>")
# No function that passes AVX vectors by value is visible outside its file.
target_compile_options(kernels PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:-Wno-psabi>")

daliforge_add_plugin(cpp/dali/plugin.cc cpp/dali/read_op.cc LINK kernels)
daliforge_add_module(cpp/bindings/module.cc LINK kernels)
# Only glue is in these two, and they compile in little over half the time at this level.
set_property(SOURCE cpp/dali/plugin.cc cpp/bindings/module.cc APPEND PROPERTY COMPILE_OPTIONS -O1)
