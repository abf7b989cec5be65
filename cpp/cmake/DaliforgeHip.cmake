# The HIP runtime, for sources of any language. A wheel loads the node's own copy of it.

target_include_directories(daliforge::headers INTERFACE "${CMAKE_HIP_COMPILER_ROCM_ROOT}/include")
target_compile_definitions(daliforge::headers INTERFACE __HIP_PLATFORM_AMD__=1)
target_link_libraries(daliforge::headers INTERFACE "${DALIFORGE_GPU_RUNTIME}")
