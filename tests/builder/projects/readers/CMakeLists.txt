cmake_minimum_required(VERSION 3.26)
project(readers LANGUAGES CXX)
find_package(Daliforge CONFIG REQUIRED)
set(CMAKE_CXX_FLAGS_RELEASE -DNDEBUG) # It then compiles in half the time.
find_package(TIFF REQUIRED)
find_package(yaml-cpp REQUIRED)

daliforge_add_plugin(cpp/operators.cc LINK TIFF::TIFF yaml-cpp::yaml-cpp)
