cmake_minimum_required(VERSION 3.26)
project(kit_ops LANGUAGES CXX)
find_package(Daliforge CONFIG REQUIRED)

# The tests copy the masked crop's example in beside these files.
file(GLOB sources cpp/*.cc cpp/*.cu)
daliforge_add_operators(${sources})
