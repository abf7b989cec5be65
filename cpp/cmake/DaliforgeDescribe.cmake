# A script that runs PROGRAM, which is kit/describe.cc linked with the operators, to write OUT.
#
# A library that the loader misses is looked for where the build's link commands take theirs. If it
# is not there either, it is a GPU's driver, which a build machine need not have. Declaring operators
# calls nothing in that, so CXX makes an empty library in its place.

cmake_minimum_required(VERSION 3.26)

function(folder_with library result)
  execute_process(COMMAND "${NINJA}" -t commands OUTPUT_VARIABLE commands COMMAND_ERROR_IS_FATAL ANY)
  separate_arguments(words UNIX_COMMAND "${commands}")
  list(FILTER words INCLUDE REGEX "^-L|^-Wl,-rpath|\\.so[.0-9]*$")
  list(TRANSFORM words REPLACE "^-L|^-Wl,-rpath(-link)?,|[^/]*\\.so[.0-9]*$" "")
  string(REPLACE ":" ";" folders "${words}")
  foreach(folder IN LISTS folders)
    cmake_path(ABSOLUTE_PATH folder)
    if(EXISTS "${folder}/${library}")
      set(${result} "${folder}" PARENT_SCOPE)
      return()
    endif()
  endforeach()
  set(folder "${CMAKE_CURRENT_BINARY_DIR}/daliforge-stand-ins/${library}")
  file(MAKE_DIRECTORY "${folder}")
  execute_process(COMMAND "${CXX}" -shared -nostdlib -x c++ /dev/null -o "${folder}/${library}"
                  COMMAND_ERROR_IS_FATAL ANY)
  set(${result} "${folder}" PARENT_SCOPE)
endfunction()

unset(ENV{LD_BIND_NOW})
set(missed "")
while(TRUE)
  execute_process(COMMAND ${EMULATOR} "${PROGRAM}" "${OUT}.part" TIMEOUT 120
                  RESULT_VARIABLE status OUTPUT_VARIABLE said ERROR_VARIABLE said)
  if(NOT said MATCHES "loading shared libraries: ([^/:]+): cannot open shared object")
    break()
  elseif(CMAKE_MATCH_1 IN_LIST missed)
    break()
  endif()
  list(APPEND missed "${CMAKE_MATCH_1}")
  folder_with("${CMAKE_MATCH_1}" folder)
  string(JOIN ":" folders $ENV{LD_LIBRARY_PATH} "${folder}")
  set(ENV{LD_LIBRARY_PATH} "${folders}")
endwhile()
if(NOT status STREQUAL "0" OR NOT EXISTS "${OUT}.part")
  string(REGEX REPLACE "\n+" "\n  " said "\n${said}")
  message("error: the operators failed while they were being declared (${status}).${said}")
  message(FATAL_ERROR "The operators could not be described.")
endif()
file(RENAME "${OUT}.part" "${OUT}")
