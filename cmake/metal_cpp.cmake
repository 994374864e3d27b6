# Finds Apple's metal-cpp headers (Apache-2.0). Apple publishes them, with a version, inside its
# mlx-metal wheel; nothing else in that wheel is used.
#
# As a script it prints the folder:
#   cmake -DPython_EXECUTABLE=python3 -DDOWNLOAD_TO=folder -P cmake/metal_cpp.cmake
cmake_minimum_required(VERSION 3.24)

set(METALCORE_METAL_CPP "$ENV{METALCORE_METAL_CPP}" CACHE PATH
  "A metal-cpp folder (the macOS 26 release or later) to use in place of the pinned one")

# metal-cpp 370.63.1. pyproject.toml names the same wheel, for pip's isolated build.
set(metal_cpp_wheel "mlx-metal==0.32.5")
set(metal_cpp_sha256 "d136db3347039eae53314a59020ecf3df2c65ed6c77bc1cc75dbdcf15b9fc49b")
set(metal_cpp_in_wheel "mlx/include/metal_cpp")

# The hash is of the headers, which are the same in the wheels for every release of macOS.
function(metalcore_is_pinned_metal_cpp result folder)
  string(REGEX REPLACE "([][*?])" "[\\1]" pattern "${folder}")
  file(GLOB headers RELATIVE "${folder}" "${pattern}/Foundation/*.hpp" "${pattern}/Metal/*.hpp")
  set(listing "")
  foreach(header IN LISTS headers)
    file(SHA256 "${folder}/${header}" hash)
    string(APPEND listing "${hash} ${header}\n")
  endforeach()
  string(SHA256 hash "${listing}")
  string(COMPARE EQUAL "${hash}" "${metal_cpp_sha256}" same)
  set(${result} ${same} PARENT_SCOPE)
endfunction()

# In order: the user's folder, an earlier download, the wheel if it is installed, `pip download`.
function(metalcore_find_metal_cpp result download_to)
  if(METALCORE_METAL_CPP)
    if(NOT EXISTS "${METALCORE_METAL_CPP}/Metal/Metal.hpp")
      message(FATAL_ERROR "METALCORE_METAL_CPP: expected a folder that holds Metal/Metal.hpp, "
        "got '${METALCORE_METAL_CPP}'")
    endif()
    set(${result} "${METALCORE_METAL_CPP}" PARENT_SCOPE)
    return()
  endif()

  if(NOT Python_EXECUTABLE)
    find_program(Python_EXECUTABLE NAMES python3 python REQUIRED)
  endif()
  execute_process(COMMAND "${Python_EXECUTABLE}" -c "import sys; print(*sys.path, sep=chr(59), end='')"
    OUTPUT_VARIABLE python_path)
  foreach(root IN LISTS download_to python_path)
    metalcore_is_pinned_metal_cpp(pinned "${root}/${metal_cpp_in_wheel}")
    if(pinned)
      set(${result} "${root}/${metal_cpp_in_wheel}" PARENT_SCOPE)
      return()
    endif()
  endforeach()

  set(remedy "Download metal-cpp from Apple and set METALCORE_METAL_CPP to its folder.")
  execute_process(
    COMMAND "${Python_EXECUTABLE}" -m pip download --quiet --no-deps --only-binary=:all:
            --platform macosx_14_0_arm64 --python-version 3.12 --dest "${download_to}/wheel"
            "${metal_cpp_wheel}"
    RESULT_VARIABLE failed OUTPUT_VARIABLE output ERROR_VARIABLE output)
  if(failed)
    message(FATAL_ERROR "pip could not download ${metal_cpp_wheel}:\n${output}\n${remedy}")
  endif()
  string(REGEX REPLACE "([][*?])" "[\\1]" pattern "${download_to}")
  file(GLOB wheel "${pattern}/wheel/*.whl")
  file(ARCHIVE_EXTRACT INPUT "${wheel}" DESTINATION "${download_to}" PATTERNS "${metal_cpp_in_wheel}/*")
  file(REMOVE_RECURSE "${download_to}/wheel")
  metalcore_is_pinned_metal_cpp(pinned "${download_to}/${metal_cpp_in_wheel}")
  if(NOT pinned)
    message(FATAL_ERROR "The headers in ${metal_cpp_wheel} do not have the pinned hash. ${remedy}")
  endif()
  set(${result} "${download_to}/${metal_cpp_in_wheel}" PARENT_SCOPE)
endfunction()

if(CMAKE_SCRIPT_MODE_FILE STREQUAL CMAKE_CURRENT_LIST_FILE)
  metalcore_find_metal_cpp(folder "${DOWNLOAD_TO}")
  execute_process(COMMAND "${CMAKE_COMMAND}" -E echo "${folder}")
endif()
