cmake_minimum_required(VERSION 3.26)
project(old_ops LANGUAGES CXX)
find_package(Daliforge CONFIG REQUIRED)
daliforge_add_module(module.cc)
