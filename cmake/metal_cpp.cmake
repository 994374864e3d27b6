# Finds Apple's metal-cpp headers (Apache-2.0). Apple publishes them, with a version, inside its
# mlx-metal wheel; nothing else in that wheel is used.
#
# As a script it prints the folder:
#   cmake -DPython_EXECUTABLE=python3 -DDOWNLOAD_TO=folder -P cmake/metal_cpp.cmake
cmake_minimum_required(VERSION 3.24)

set(METALCORE_METAL_CPP "$ENV{METALCORE_METAL_CPP}" CACHE PATH
  "A metal-cpp folder (the macOS 26 release or later) to use in place of the pinned one")

include("${CMAKE_CURRENT_LIST_DIR}/wheel_headers.cmake")

function(metalcore_find_metal_cpp result download_to)
  if(METALCORE_METAL_CPP)
    if(NOT EXISTS "${METALCORE_METAL_CPP}/Metal/Metal.hpp")
      message(FATAL_ERROR "METALCORE_METAL_CPP: expected a folder that holds Metal/Metal.hpp, "
        "got '${METALCORE_METAL_CPP}'")
    endif()
    set(${result} "${METALCORE_METAL_CPP}" PARENT_SCOPE)
    return()
  endif()

  # metal-cpp 370.63.1, which is the same in the wheels for every release of macOS. pyproject.toml
  # names the same wheel, for pip's isolated build.
  metalcore_find_wheel_headers(folder WHEEL "mlx-metal==0.32.5" FOLDER mlx/include/metal_cpp
    GLOBS "Foundation/*.hpp" "Metal/*.hpp"
    SHA256 d136db3347039eae53314a59020ecf3df2c65ed6c77bc1cc75dbdcf15b9fc49b
    PIP_OPTIONS --platform macosx_14_0_arm64 --python-version 3.12 DOWNLOAD_TO "${download_to}"
    REMEDY "Download metal-cpp from Apple and set METALCORE_METAL_CPP to its folder.")
  set(${result} "${folder}" PARENT_SCOPE)
endfunction()

if(CMAKE_SCRIPT_MODE_FILE STREQUAL CMAKE_CURRENT_LIST_FILE)
  metalcore_find_metal_cpp(folder "${DOWNLOAD_TO}")
  execute_process(COMMAND "${CMAKE_COMMAND}" -E echo "${folder}")
endif()
