# Gives the `metalcore` target the headers of nlohmann/json (MIT), which reads a program's file.
include("${CMAKE_CURRENT_LIST_DIR}/wheel_headers.cmake")

set(METALCORE_JSON "$ENV{METALCORE_JSON}" CACHE PATH
  "A folder that holds nlohmann/json.hpp, to use in place of the pinned one")
set(json "${METALCORE_JSON}")
if(NOT json)
  # pyproject.toml names the same wheel, for pip's isolated build.
  metalcore_find_wheel_headers(json WHEEL "nlohmann-json==3.12.0" FOLDER nlohmann_json/include
    GLOBS "nlohmann/*.hpp" SHA256 3257353dfef22a6b55dc0c5d7761921c3ab837ab138fb20d868d93c8b35ae8b7
    DOWNLOAD_TO "${PROJECT_BINARY_DIR}/json"
    REMEDY "Install nlohmann/json and set METALCORE_JSON to the folder that holds nlohmann/.")
endif()
target_include_directories(metalcore SYSTEM PRIVATE "${json}")
