# Settings that all code in a wheel must share, including that of its dependencies. CMake includes
# this file after each project() call. All other settings apply only to our own targets.

get_property(_daliforge_started GLOBAL PROPERTY DALIFORGE_STARTED)
if(_daliforge_started)
  # A dependency chooses its own C++ standard.
  foreach(_language IN LISTS _daliforge_default_standards)
    if(NOT PROJECT_IS_TOP_LEVEL AND CMAKE_${_language}_STANDARD STREQUAL DALIFORGE_CXX_STANDARD)
      unset(CMAKE_${_language}_STANDARD)
    endif()
  endforeach()
  unset(_daliforge_default_standards)
  return()
endif()
set_property(GLOBAL PROPERTY DALIFORGE_STARTED ON)

foreach(_language IN ITEMS CXX ${DALIFORGE_LANGUAGE})
  if(NOT DEFINED CMAKE_${_language}_STANDARD)
    set(CMAKE_${_language}_STANDARD ${DALIFORGE_CXX_STANDARD})
    list(APPEND _daliforge_default_standards ${_language})
  endif()
endforeach()
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
if(NOT DEFINED CMAKE_CXX_SCAN_FOR_MODULES)
  set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
endif()
# ccache cannot see into nvcc's response files.
set(CMAKE_CUDA_USE_RESPONSE_FILE_FOR_INCLUDES OFF)
add_compile_definitions(_GLIBCXX_USE_CXX11_ABI=${DALIFORGE_CXX11_ABI} DALIFORGE_${DALIFORGE_LANGUAGE}=1)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # gcc would report a header with its links resolved, and ccache would miss that a link has moved.
  add_compile_options($<$<COMPILE_LANG_AND_ID:CXX,GNU>:-fno-canonical-system-headers>
                      $<$<COMPILE_LANG_AND_ID:C,GNU>:-fno-canonical-system-headers>)
  # With DALI's headers or pybind11's, gcc would spend a tenth of its time collecting garbage.
  set(_daliforge_heap --param=ggc-min-heapsize=524288)
  add_compile_options($<$<COMPILE_LANG_AND_ID:CXX,GNU>:${_daliforge_heap}>)
  if(DALIFORGE_NVIDIA_NVCC)
    add_compile_options($<$<COMPILE_LANGUAGE:CUDA>:-Xcompiler=-fno-canonical-system-headers,${_daliforge_heap}>)
  endif()
endif()
# The pinned toolkit is put together from parts, which every target sees as one toolkit.
foreach(_language IN ITEMS C CXX CUDA)
  list(APPEND CMAKE_${_language}_STANDARD_INCLUDE_DIRECTORIES ${DALIFORGE_CUDA_INCLUDE_DIRS})
endforeach()

# Compile the architectures in parallel, and compress their code. nvcc and clang name a file's
# private GPU symbols after its absolute path, or at random; a fixed name makes builds reproducible.
function(_daliforge_tune_device_source target source)
  get_target_property(folder ${target} SOURCE_DIR)
  cmake_path(ABSOLUTE_PATH source BASE_DIRECTORY "${folder}" NORMALIZE)
  get_source_file_property(tuned "${source}" TARGET_DIRECTORY ${target} DALIFORGE_TUNED)
  if(tuned)
    return()
  endif()
  cmake_path(IS_PREFIX CMAKE_BINARY_DIR "${source}" is_generated)
  if(is_generated)
    cmake_path(RELATIVE_PATH source BASE_DIRECTORY "${CMAKE_BINARY_DIR}" OUTPUT_VARIABLE path)
  else()
    cmake_path(RELATIVE_PATH source BASE_DIRECTORY "${CMAKE_SOURCE_DIR}" OUTPUT_VARIABLE path)
  endif()
  string(MD5 name "${DALIFORGE_PACKAGE}/${path}")
  get_source_file_property(language "${source}" TARGET_DIRECTORY ${target} LANGUAGE)
  if(language STREQUAL "HIP")
    set(options -cuid=${name})
  elseif(language STREQUAL "CUDA" AND DALIFORGE_NVIDIA_NVCC)
    set(options --threads=0 -Wno-deprecated-gpu-targets -Xfatbin=-compress-all
        -Xcudafe=--orig_src_path_name=${name} -Xcicc=--orig_src_path_name,${name})
    if(CMAKE_CUDA_COMPILER_VERSION VERSION_GREATER_EQUAL 12.9)
      list(APPEND options --frandom-seed=${name})
    endif()
  endif()
  set_property(SOURCE "${source}" TARGET_DIRECTORY ${target} APPEND PROPERTY COMPILE_OPTIONS ${options})
  set_property(SOURCE "${source}" TARGET_DIRECTORY ${target} PROPERTY DALIFORGE_TUNED ON)
endfunction()

# Runs last, over every target. A shared library of the project is bundled in the wheel, so it must
# run on any manylinux host and name no folder of this machine.
function(_daliforge_finish directory)
  get_directory_property(targets DIRECTORY "${directory}" BUILDSYSTEM_TARGETS)
  foreach(target IN LISTS targets)
    get_target_property(type ${target} TYPE)
    if(type MATCHES "^(SHARED_LIBRARY|EXECUTABLE)$")
      set_property(TARGET ${target} APPEND PROPERTY LINK_OPTIONS
        "$<HOST_LINK:$<$<NOT:$<LINK_LANGUAGE:C>>:-static-libstdc++>>"
        "$<HOST_LINK:LINKER:--exclude-libs=libstdc++.a>")
    endif()
    if(type MATCHES "^(SHARED|MODULE)_LIBRARY$")
      # One assembly file without a note would make the stack executable, which glibc 2.41 refuses.
      set_property(TARGET ${target} APPEND PROPERTY LINK_OPTIONS "$<HOST_LINK:LINKER:-znoexecstack>")
    endif()
    if(type STREQUAL "SHARED_LIBRARY" AND NOT DALIFORGE_EDITABLE)
      set_property(TARGET ${target} PROPERTY SKIP_BUILD_RPATH ON)
      set_property(TARGET ${target} APPEND PROPERTY LINK_OPTIONS
        "$<HOST_LINK:$<$<CONFIG:Release,MinSizeRel>:-s>>")
    endif()
    get_target_property(sources ${target} SOURCES)
    if(type MATCHES "^(SHARED|MODULE)_LIBRARY$" AND NOT DALIFORGE_CXX11_ABI
       AND NOT sources MATCHES "^([^;]*\\.[ch](;|$))+$") # A library in plain C has no strings.
      target_sources(${target} PRIVATE "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/empty_string.cc")
    endif()
    list(FILTER sources INCLUDE REGEX "^[^$]*\\.cu$")
    foreach(source IN LISTS sources)
      _daliforge_tune_device_source(${target} "${source}")
    endforeach()
  endforeach()
  get_directory_property(children DIRECTORY "${directory}" SUBDIRECTORIES)
  foreach(child IN LISTS children)
    _daliforge_finish("${child}")
  endforeach()
endfunction()
cmake_language(DEFER DIRECTORY "${CMAKE_SOURCE_DIR}" CALL _daliforge_finish "${CMAKE_SOURCE_DIR}")
