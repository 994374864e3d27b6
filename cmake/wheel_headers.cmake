# Finds a library's headers in the wheel that publishes them, and checks them against a hash.
include_guard()

# The hash is of the files that `globs` match in `folder`, and of their names.
function(metalcore_has_hash result folder globs sha256)
  string(REGEX REPLACE "([][*?])" "[\\1]" pattern "${folder}")
  list(TRANSFORM globs PREPEND "${pattern}/")
  file(GLOB_RECURSE headers RELATIVE "${folder}" ${globs})
  set(listing "")
  foreach(header IN LISTS headers)
    file(SHA256 "${folder}/${header}" hash)
    string(APPEND listing "${hash} ${header}\n")
  endforeach()
  string(SHA256 hash "${listing}")
  string(COMPARE EQUAL "${hash}" "${sha256}" same)
  set(${result} ${same} PARENT_SCOPE)
endfunction()

# In order: an earlier download, the wheel if it is installed, `pip download`.
function(metalcore_find_wheel_headers result)
  cmake_parse_arguments(PARSE_ARGV 1 the "" "WHEEL;FOLDER;SHA256;DOWNLOAD_TO;REMEDY" "GLOBS;PIP_OPTIONS")
  if(NOT Python_EXECUTABLE)
    find_program(Python_EXECUTABLE NAMES python3 python REQUIRED)
  endif()
  execute_process(COMMAND "${Python_EXECUTABLE}" -c "import sys; print(*sys.path, sep=chr(59), end='')"
    OUTPUT_VARIABLE python_path)
  foreach(root IN LISTS the_DOWNLOAD_TO python_path)
    metalcore_has_hash(pinned "${root}/${the_FOLDER}" "${the_GLOBS}" ${the_SHA256})
    if(pinned)
      set(${result} "${root}/${the_FOLDER}" PARENT_SCOPE)
      return()
    endif()
  endforeach()

  execute_process(
    COMMAND "${Python_EXECUTABLE}" -m pip download --quiet --no-deps --only-binary=:all:
            ${the_PIP_OPTIONS} --dest "${the_DOWNLOAD_TO}/wheel" "${the_WHEEL}"
    RESULT_VARIABLE failed OUTPUT_VARIABLE output ERROR_VARIABLE output)
  if(failed)
    message(FATAL_ERROR "pip could not download ${the_WHEEL}:\n${output}\n${the_REMEDY}")
  endif()
  string(REGEX REPLACE "([][*?])" "[\\1]" pattern "${the_DOWNLOAD_TO}")
  file(GLOB wheel "${pattern}/wheel/*.whl")
  file(ARCHIVE_EXTRACT INPUT "${wheel}" DESTINATION "${the_DOWNLOAD_TO}" PATTERNS "${the_FOLDER}/*")
  file(REMOVE_RECURSE "${the_DOWNLOAD_TO}/wheel")
  metalcore_has_hash(pinned "${the_DOWNLOAD_TO}/${the_FOLDER}" "${the_GLOBS}" ${the_SHA256})
  if(NOT pinned)
    message(FATAL_ERROR "The headers in ${the_WHEEL} do not have the pinned hash. ${the_REMEDY}")
  endif()
  set(${result} "${the_DOWNLOAD_TO}/${the_FOLDER}" PARENT_SCOPE)
endfunction()
