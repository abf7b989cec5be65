# The operator kit:
#
#   daliforge_add_operators(<source>... [LINK <library>...] [PLUGIN <source>...] [MODULE <source>...])
#
# The sources declare operators with <daliforge/operator.h>. They are compiled once, as the target
# `operators`, which goes into both the DALI plugin and the Python module. PLUGIN adds operators
# that are written against DALI's own interface. MODULE replaces the kit's module source; see
# <daliforge/module.h>.

cmake_path(GET CMAKE_CURRENT_LIST_DIR PARENT_PATH _daliforge_cpp)
set_property(GLOBAL PROPERTY DALIFORGE_CPP_DIR "${_daliforge_cpp}")

# Not among the system headers, so that a change to the kit rebuilds what uses it, and so that
# compilers do not hide the warnings that its templates raise about a project's code.
add_library(daliforge::kit INTERFACE IMPORTED GLOBAL)
set_target_properties(daliforge::kit PROPERTIES SYSTEM OFF)
target_include_directories(daliforge::kit INTERFACE "${_daliforge_cpp}/include")
target_compile_definitions(daliforge::kit INTERFACE DALIFORGE_DALI_VERSION=${DALIFORGE_DALI_VERSION})
target_link_libraries(daliforge::headers INTERFACE daliforge::kit)

# For glue code, which at -O1 compiles in little over half the time.
function(_daliforge_optimize_at_most level)
  string(TOUPPER "${CMAKE_BUILD_TYPE}" type)
  if(CMAKE_CXX_FLAGS_${type} MATCHES "-O([2-9])" AND CMAKE_MATCH_1 GREATER level)
    set_property(SOURCE ${ARGN} APPEND PROPERTY COMPILE_OPTIONS -O${level})
  endif()
endfunction()

function(daliforge_add_operators)
  cmake_parse_arguments(PARSE_ARGV 0 arg "" "" "LINK;PLUGIN;MODULE")
  if(TARGET operators OR TARGET plugin OR TARGET _native)
    message(FATAL_ERROR "daliforge_add_operators() makes the plugin and the module, so call it "
      "once, and give it the sources of daliforge_add_plugin() and daliforge_add_module() after "
      "PLUGIN and MODULE.")
  endif()
  if(NOT arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "daliforge_add_operators() needs the files that declare the operators.")
  endif()
  get_property(cpp GLOBAL PROPERTY DALIFORGE_CPP_DIR)
  if(NOT arg_MODULE)
    set(arg_MODULE "${cpp}/kit/module.cc")
  endif()

  daliforge_add_kernels(operators ${arg_UNPARSED_ARGUMENTS} LINK ${arg_LINK})
  target_compile_definitions(operators PRIVATE "DALIFORGE_PACKAGE=\"${DALIFORGE_PACKAGE}\"")
  # A fused multiply-add rounds once where a product and a sum round twice. Without it, the CPU
  # and the GPU give the same bits.
  target_compile_options(operators PRIVATE
    "$<IF:$<COMPILE_LANG_AND_ID:CUDA,NVIDIA>,-fmad=false;-Xcompiler=-ffp-contract=off,-ffp-contract=off>")
  if(DALIFORGE_NVIDIA_NVCC)
    # As under clang: constexpr functions work on the GPU, and other host functions are errors.
    target_compile_options(operators PRIVATE
      "$<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr;-Werror=cross-execution-space-call>")
  endif()

  daliforge_add_kernels(daliforge_kit "${cpp}/kit/core.cc")
  # Nothing refers to an operator's declaration, so the linker must be told to keep it.
  set(libraries "$<LINK_LIBRARY:WHOLE_ARCHIVE,operators>" daliforge_kit)
  daliforge_add_plugin("${cpp}/kit/plugin.cc" ${arg_PLUGIN} LINK ${libraries})
  daliforge_add_module(${arg_MODULE} LINK ${libraries})
  _daliforge_add_target(daliforge_describe EXECUTABLE "${cpp}/kit/describe.cc")
  if(NOT DALIFORGE_CXX11_ABI)
    target_sources(daliforge_describe PRIVATE "${cpp}/cmake/empty_string.cc")
  endif()
  _daliforge_optimize_at_most(1 "${cpp}/kit/plugin.cc" "${cpp}/kit/module.cc" "${cpp}/kit/describe.cc")
  _daliforge_optimize_at_most(2 "${cpp}/kit/core.cc")
  # These include nothing of DALI's, and the standard library of C++17 compiles faster.
  set_property(SOURCE "${cpp}/kit/core.cc" "${cpp}/kit/describe.cc"
               APPEND PROPERTY COMPILE_OPTIONS -std=gnu++17)
endfunction()

# Installs the names of the plugin's schemas beside it. A name that DALI already has aborts the
# process, so the shim compares them before it loads the plugin.
function(_daliforge_list_schemas)
  if(NOT TARGET plugin)
    return()
  endif()
  set(archives "$<TARGET_OBJECTS:plugin>")
  if(TARGET operators)
    list(APPEND archives "$<TARGET_FILE:operators>")
  endif()
  set(list "${CMAKE_BINARY_DIR}/schemas.txt")
  add_custom_command(OUTPUT "${list}" DEPENDS plugin VERBATIM COMMENT "Listing the plugin's schemas"
    COMMAND "${CMAKE_COMMAND}" "-DFILES=${archives}" "-DPACKAGE=${DALIFORGE_PACKAGE}" "-DOUT=${list}"
            -P "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/DaliforgeSchemas.cmake")
  add_custom_target(daliforge_schemas ALL DEPENDS "${list}")
  install(FILES "${list}" DESTINATION "${DALIFORGE_INSTALL_DIR}")
endfunction()
cmake_language(DEFER DIRECTORY "${CMAKE_SOURCE_DIR}" CALL _daliforge_list_schemas)

# Writes declared.json, from which daliforge makes the Python wrappers, by running the objects that
# go into the module. It is called last, since a project may go on adding to the module's libraries.
function(_daliforge_describe_operators)
  set(declared "${CMAKE_BINARY_DIR}/declared.json")
  if(NOT TARGET daliforge_describe)
    file(REMOVE "${declared}")
    return()
  endif()
  foreach(property IN ITEMS LINK_LIBRARIES LINK_DIRECTORIES)
    get_property(value TARGET _native PROPERTY ${property})
    set_property(TARGET daliforge_describe PROPERTY ${property} "${value}")
  endforeach()
  set_target_properties(daliforge_describe PROPERTIES LINKER_LANGUAGE CXX SKIP_BUILD_RPATH OFF
    BUILD_WITH_INSTALL_RPATH OFF BUILD_RPATH "${DALIFORGE_LIBRARY_FOLDERS}")
  # The module's own link reports what is undefined. The old kind of RPATH also serves the libraries'
  # own dependencies.
  _daliforge_link_options(daliforge_describe -no-pie LINKER:--unresolved-symbols=ignore-all
    LINKER:--as-needed LINKER:--gc-sections LINKER:-zlazy LINKER:--disable-new-dtags)
  set(script "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/DaliforgeDescribe.cmake")
  add_custom_command(OUTPUT "${declared}" DEPENDS daliforge_describe "${script}" VERBATIM
    COMMENT "Describing the operators"
    COMMAND "${CMAKE_COMMAND}" "-DPROGRAM=$<TARGET_FILE:daliforge_describe>" "-DOUT=${declared}"
            "-DEMULATOR=${DALIFORGE_EMULATOR}" "-DCXX=${CMAKE_CXX_COMPILER}"
            "-DNINJA=${CMAKE_MAKE_PROGRAM}" -P "${script}")
  add_custom_target(daliforge_declared ALL DEPENDS "${declared}")
endfunction()
cmake_language(DEFER DIRECTORY "${CMAKE_SOURCE_DIR}" CALL _daliforge_describe_operators)
