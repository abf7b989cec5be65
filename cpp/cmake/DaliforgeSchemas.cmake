# A script that writes to OUT the schemas that the object files in FILES define, one a line.
# DALI_SCHEMA and DALIFORGE_OPERATOR each define a symbol whose name ends in the schema's.

cmake_minimum_required(VERSION 3.26)
set(marker "(DALI_OPERATOR_SCHEMA_REQUIRED_FOR_|DALIFORGE_SCHEMA_OF_)")
set(schemas "")
foreach(file IN LISTS FILES)
  file(STRINGS "${file}" symbols REGEX "^(_Z[A-Za-z0-9_]+)?${marker}")
  foreach(symbol IN LISTS symbols)
    # In a mangled name, an identifier follows its length.
    if(symbol MATCHES "([0-9]?[0-9][0-9])(${marker}.*)")
      set(length "${CMAKE_MATCH_1}")
      set(rest "${CMAKE_MATCH_2}")
      string(LENGTH "${rest}" available)
      if(length GREATER available) # The first digit belongs to the name of a namespace.
        string(SUBSTRING "${length}" 1 2 length)
      endif()
      string(SUBSTRING "${rest}" 0 ${length} symbol)
    endif()
    string(REPLACE "DALIFORGE_SCHEMA_OF_" "${PACKAGE}__" symbol "${symbol}")
    string(REPLACE "DALI_OPERATOR_SCHEMA_REQUIRED_FOR_" "" symbol "${symbol}")
    list(APPEND schemas "${symbol}\n")
  endforeach()
endforeach()
list(REMOVE_DUPLICATES schemas)
list(SORT schemas)
file(WRITE "${OUT}" ${schemas} "")
