# The CMake side of daliforge. After project(... LANGUAGES CXX), find_package(Daliforge CONFIG
# REQUIRED) enables CUDA or HIP for `.cu` files and offers:
#
#   daliforge_add_kernels(<name> <source>... [LINK <library>...])   a static library
#   daliforge_add_plugin(<source>... [LINK <library>...])           the DALI plugin, target `plugin`
#   daliforge_add_module(<source>... [LINK <library>...])           the pybind11 module `_native`
#
# `daliforge build` passes the DALIFORGE_* variables; see python/daliforge/builder/cmake.py.

include_guard(GLOBAL)

if(NOT DEFINED DALIFORGE_LANGUAGE)
  message(FATAL_ERROR "Run `daliforge build`: it gives CMake the DALI tree and the compilers.")
endif()

enable_language(CXX ${DALIFORGE_LANGUAGE})

# Set only now, so that CMake's checks of the compilers do not fail on a project's flag.
string(APPEND CMAKE_CXX_FLAGS " ${DALIFORGE_CXX_FLAGS}")
string(APPEND CMAKE_${DALIFORGE_LANGUAGE}_FLAGS " ${DALIFORGE_DEVICE_FLAGS}")
foreach(_language IN ITEMS CXX ${DALIFORGE_LANGUAGE})
  set(CMAKE_${_language}_COMPILER_LAUNCHER "${DALIFORGE_LAUNCHER}")
  set(CMAKE_${_language}_STANDARD ${DALIFORGE_CXX_STANDARD})
  set(CMAKE_${_language}_STANDARD_REQUIRED ON)
  set(CMAKE_${_language}_VISIBILITY_PRESET hidden)
endforeach()
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
# ccache cannot see into nvcc's response files.
set(CMAKE_CUDA_USE_RESPONSE_FILE_FOR_INCLUDES OFF)
add_compile_definitions(_GLIBCXX_USE_CXX11_ABI=${DALIFORGE_CXX11_ABI} DALIFORGE_${DALIFORGE_LANGUAGE}=1)

# DALI's headers and the GPU runtime's, for sources of any language.
add_library(daliforge::headers INTERFACE IMPORTED GLOBAL)
target_include_directories(daliforge::headers INTERFACE "${DALIFORGE_DALI_INCLUDE_DIR}")
if(DALIFORGE_LANGUAGE STREQUAL "CUDA")
  target_include_directories(daliforge::headers INTERFACE ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
  # CMake links the runtime only where a `.cu` file is; DALI's headers call it from C++ too.
  find_library(DALIFORGE_GPU_RUNTIME cudart_static REQUIRED NO_DEFAULT_PATH
               PATHS ${CMAKE_CUDA_IMPLICIT_LINK_DIRECTORIES} ${CMAKE_CUDA_HOST_IMPLICIT_LINK_DIRECTORIES})
  cmake_path(GET DALIFORGE_GPU_RUNTIME PARENT_PATH _runtime_dir)
  set(CMAKE_CUDA_RUNTIME_LIBRARY None)
  target_link_libraries(daliforge::headers INTERFACE "${DALIFORGE_GPU_RUNTIME}" rt pthread dl)
  target_link_directories(daliforge::headers INTERFACE "${_runtime_dir}")
else()
  include("${CMAKE_CURRENT_LIST_DIR}/DaliforgeHip.cmake")
endif()

function(_daliforge_add_library name kind)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "" LINK)
  add_library(${name} ${kind} ${arg_UNPARSED_ARGUMENTS})
  target_link_libraries(${name} PUBLIC ${arg_LINK} daliforge::headers)
  foreach(source IN LISTS arg_UNPARSED_ARGUMENTS)
    if(source MATCHES "\\.cu$")
      set_source_files_properties("${source}" PROPERTIES LANGUAGE ${DALIFORGE_LANGUAGE})
      if(DALIFORGE_NVIDIA_NVCC)
        _daliforge_tune_nvcc("${source}")
      elseif(DALIFORGE_LANGUAGE STREQUAL "HIP")
        _daliforge_tune_hip("${source}")
      endif()
    endif()
  endforeach()
endfunction()

# Compile the architectures side by side, and compress their code. nvcc names a file's private
# symbols after its absolute path, and failing that at random; a fixed name keeps builds equal.
function(_daliforge_tune_nvcc source)
  cmake_path(ABSOLUTE_PATH source NORMALIZE OUTPUT_VARIABLE path)
  cmake_path(RELATIVE_PATH path BASE_DIRECTORY "${CMAKE_SOURCE_DIR}")
  string(MD5 name "${DALIFORGE_PACKAGE}/${path}")
  set(options --threads=0 -Wno-deprecated-gpu-targets -Xfatbin=-compress-all
      -Xcudafe=--orig_src_path_name=${name} -Xcicc=--orig_src_path_name,${name})
  if(CMAKE_CUDA_COMPILER_VERSION VERSION_GREATER_EQUAL 12.9)
    list(APPEND options --frandom-seed=${name})
  endif()
  set_property(SOURCE "${source}" APPEND PROPERTY COMPILE_OPTIONS ${options})
endfunction()

# A library that runs on any manylinux host, exports nothing by accident, and has no symbol that
# would be found missing only when it is loaded.
function(_daliforge_ship name rpath)
  set_target_properties(${name} PROPERTIES
    LINKER_LANGUAGE CXX BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH "${rpath}")
  target_link_options(${name} PRIVATE
    -static-libstdc++ LINKER:--exclude-libs,ALL LINKER:--as-needed LINKER:--gc-sections)
  install(TARGETS ${name} LIBRARY DESTINATION "${DALIFORGE_INSTALL_DIR}")
endfunction()

function(daliforge_add_kernels name)
  _daliforge_add_library(${name} STATIC ${ARGN})
endfunction()

function(daliforge_add_plugin)
  if(NOT DALIFORGE_HAS_PIPELINE)
    return()
  endif()
  _daliforge_add_library(plugin MODULE ${ARGN})
  set_target_properties(plugin PROPERTIES OUTPUT_NAME "${DALIFORGE_PACKAGE}_plugin")
  target_compile_definitions(plugin PRIVATE DALIFORGE_DALI_VERSION=${DALIFORGE_DALI_VERSION})
  target_link_directories(plugin PRIVATE "${DALIFORGE_DALI_LIB_DIR}")
  foreach(library IN ITEMS dali dali_core dali_kernels dali_operators)
    if(EXISTS "${DALIFORGE_DALI_LIB_DIR}/lib${library}.so")
      target_link_libraries(plugin PRIVATE ${library})
    endif()
  endforeach()
  target_link_options(plugin PRIVATE LINKER:--no-undefined LINKER:--allow-shlib-undefined)
  _daliforge_ship(plugin "$ORIGIN;$ORIGIN/../nvidia/dali")
endfunction()

function(daliforge_add_module)
  _daliforge_add_library(_native MODULE ${ARGN})
  set_target_properties(_native PROPERTIES PREFIX "" SUFFIX "${DALIFORGE_MODULE_SUFFIX}")
  target_include_directories(_native SYSTEM PRIVATE
    "${DALIFORGE_PYBIND11_INCLUDE_DIR}" "${DALIFORGE_PYTHON_INCLUDE_DIR}")
  _daliforge_ship(_native "$ORIGIN")
endfunction()

include("${CMAKE_CURRENT_LIST_DIR}/DaliforgeKit.cmake")
