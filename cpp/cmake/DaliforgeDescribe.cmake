# A script that runs PROGRAM, which is kit/describe.cc linked with the operators, to write OUT.
#
# The operators may link to a GPU's driver, which a build machine need not have. Declaring them calls
# nothing in it, so CXX makes an empty library in STAND_INS for each one that the loader misses.

cmake_minimum_required(VERSION 3.26)
file(REMOVE_RECURSE "${STAND_INS}")
file(MAKE_DIRECTORY "${STAND_INS}")
unset(ENV{LD_BIND_NOW})
while(TRUE)
  execute_process(COMMAND ${EMULATOR} "${PROGRAM}" "${OUT}.part" TIMEOUT 120
                  RESULT_VARIABLE status OUTPUT_VARIABLE said ERROR_VARIABLE said)
  if(NOT said MATCHES "loading shared libraries: ([^/:]+): cannot open shared object")
    break()
  endif()
  set(stand_in "${STAND_INS}/${CMAKE_MATCH_1}")
  if(EXISTS "${stand_in}")
    break()
  endif()
  execute_process(COMMAND "${CXX}" -shared -nostdlib -x c++ /dev/null -o "${stand_in}"
                  COMMAND_ERROR_IS_FATAL ANY)
endwhile()
if(NOT status STREQUAL "0" OR NOT EXISTS "${OUT}.part")
  string(REGEX REPLACE "\n+" "\n  " said "\n${said}")
  message("error: the operators failed while they were being declared (${status}).${said}")
  message(FATAL_ERROR "The operators could not be described.")
endif()
file(RENAME "${OUT}.part" "${OUT}")
