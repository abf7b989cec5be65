# The HIP runtime, for sources of any language. A wheel links to the node's own libamdhip64.

find_library(DALIFORGE_GPU_RUNTIME amdhip64 REQUIRED NO_DEFAULT_PATH
             PATHS "${CMAKE_HIP_COMPILER_ROCM_ROOT}" PATH_SUFFIXES lib lib64)
target_include_directories(daliforge::headers INTERFACE "${CMAKE_HIP_COMPILER_ROCM_ROOT}/include")
target_compile_definitions(daliforge::headers INTERFACE __HIP_PLATFORM_AMD__=1)
target_link_libraries(daliforge::headers INTERFACE "${DALIFORGE_GPU_RUNTIME}")
