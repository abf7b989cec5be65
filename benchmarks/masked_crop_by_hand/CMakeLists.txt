cmake_minimum_required(VERSION 3.26)
project(by_hand LANGUAGES CXX)
find_package(Daliforge CONFIG REQUIRED)

daliforge_add_plugin(cpp/operator.cc cpp/kernel.cu)
