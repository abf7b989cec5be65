cmake_minimum_required(VERSION 3.26)
project(noise_ops LANGUAGES CXX)
find_package(Daliforge CONFIG REQUIRED)
set(CMAKE_CXX_FLAGS_RELEASE -DNDEBUG) # It then compiles in half the time.

daliforge_add_plugin(cpp/operators.cc LINK CUDA::curand CUDA::nppidei)
