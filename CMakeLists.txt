cmake_minimum_required(VERSION 3.26)
project(daliforge_ops LANGUAGES CXX)
find_package(Daliforge CONFIG REQUIRED)

# Each folder is an operator. A file named plugin.cc is written against DALI's own interface.
file(GLOB sources CONFIGURE_DEPENDS cpp/operators/*/*.cc cpp/operators/*/*.cu)
file(GLOB raw CONFIGURE_DEPENDS cpp/operators/*/plugin.cc)
list(REMOVE_ITEM sources ${raw})
find_library(WEBP webpdecoder REQUIRED)
find_package(zlib-ng CONFIG REQUIRED)  # Its folder of headers has libwebp's too.
daliforge_add_operators(${sources} PLUGIN ${raw} MODULE cpp/operators/module.cc
                        LINK ${WEBP} zlib-ng::zlib)
target_include_directories(operators PUBLIC cpp/operators)

# Every function that passes AVX vectors by value is inlined.
target_compile_options(operators PUBLIC "$<$<COMPILE_LANGUAGE:CXX>:-Wno-psabi>")
# Only the plugin includes DALI's headers, and the standard library of C++17 compiles faster.
foreach(target IN ITEMS operators _native)
  target_compile_options(${target} PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:-std=gnu++17>")
endforeach()
# These are only glue, which compiles in little over half the time at this level.
if(CMAKE_CXX_FLAGS_RELEASE MATCHES "-O3")
  set_property(SOURCE cpp/operators/module.cc ${raw} APPEND PROPERTY COMPILE_OPTIONS -O1)
endif()
