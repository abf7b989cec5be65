cmake_minimum_required(VERSION 3.18)
project(DALI LANGUAGES NONE)

set(package "${PROJECT_BINARY_DIR}/dali/python")
file(STRINGS VERSION DALI_VERSION)
configure_file(dali/python/setup.py.in "${package}/setup.py")
add_custom_target(
  dali ALL
  COMMAND cp -al "${COMPILED}/." "${package}"
  COMMAND PYTHONPATH=${package} ${PYTHON_STUBGEN_INTERPRETER} -B
          "${PROJECT_SOURCE_DIR}/write_stubs.py" "${package}/nvidia/dali")
