cmake_minimum_required(VERSION 3.26)
project(detection_ops LANGUAGES CXX)
find_package(Daliforge CONFIG REQUIRED)

daliforge_add_operators(cpp/nms.cu cpp/run_length.cu)
