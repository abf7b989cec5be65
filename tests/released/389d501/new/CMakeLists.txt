cmake_minimum_required(VERSION 3.26)
project(demo_ops LANGUAGES CXX)
find_package(Daliforge CONFIG REQUIRED)

daliforge_add_kernels(kernels cpp/brighten_cpu.cc cpp/brighten_gpu.cu)
daliforge_add_plugin(cpp/operator.cc LINK kernels)
daliforge_add_module(cpp/module.cc LINK kernels)
