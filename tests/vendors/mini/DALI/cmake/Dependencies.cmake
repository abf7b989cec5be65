set(cuda_folders ${CMAKE_CUDA_IMPLICIT_LINK_DIRECTORIES} "${CUDAToolkit_ROOT}/lib64")
find_library(NVJPEG NAMES nvjpeg_static nvjpeg PATHS ${cuda_folders} REQUIRED)
if(WITH_DYNAMIC_CUDA_TOOLKIT)
  # DALI reads these from the compiler's own include folder, and from no other.
  list(GET CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES 0 cuda_headers)
  foreach(header cuda.h cufft.h npp.h nvjpeg.h nvml.h curand_kernel.h nvtx3/nvToolsExt.h)
    if(NOT EXISTS "${cuda_headers}/${header}")
      message(FATAL_ERROR "${cuda_headers} lacks ${header}.")
    endif()
  endforeach()
else()
  foreach(name cufft_static nppc_static nppicc_static nppig_static culibos)
    find_library(CUDA_${name} ${name} PATHS ${cuda_folders} REQUIRED)
    target_link_libraries(dali PRIVATE "${CUDA_${name}}")
  endforeach()
endif()

find_library(ANSWER answer REQUIRED)
target_link_libraries(dali PRIVATE "${ANSWER}")

if(BUILD_CVCUDA)
  add_subdirectory(third_party/cvcuda/src/cvcuda/priv)
  target_link_libraries(dali PRIVATE -Wl,--no-as-needed cvcuda)
endif()

# As with nvImageCodec, a build of its own runs during `make`, and DALI trusts its own switch.
if(NOT WITH_DYNAMIC_NVIMGCODEC)
  include(ExternalProject)
  separate_arguments(extra UNIX_COMMAND "$ENV{EXTRA_CMAKE_OPTIONS}")
  ExternalProject_Add(
    codec
    SOURCE_DIR "${PROJECT_SOURCE_DIR}/third_party/codec"
    CMAKE_ARGS -DCMAKE_INSTALL_PREFIX=${PROJECT_BINARY_DIR}/nvimgcodec
               -DBUILD_NVJPEG2K_EXT=${BUILD_NVJPEG2K} ${extra})
  add_dependencies(dali codec)
  target_link_directories(dali PRIVATE "${PROJECT_BINARY_DIR}/nvimgcodec/lib64")
  target_link_libraries(dali PRIVATE nvimgcodec_static $<$<BOOL:${BUILD_NVJPEG2K}>:nvjpeg2k_ext_static>)
endif()
