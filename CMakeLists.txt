cmake_minimum_required(VERSION 3.24)
set(CMAKE_OSX_DEPLOYMENT_TARGET 14.0 CACHE STRING "The oldest macOS to run on")
project(metalcore VERSION 0.1.0 LANGUAGES CXX)

if(SKBUILD)
  set(METALCORE_PYTHON ON)
endif()
option(METALCORE_PYTHON "Build the Python extension" OFF)
option(METALCORE_TESTS "Build the C++ tests and benchmarks" OFF)
option(METALCORE_WERROR "Treat warnings as errors" OFF)
option(CMAKE_UNITY_BUILD "Compile each folder as one unit, which is several times quicker" ON)
set(METALCORE_SANITIZER "" CACHE STRING "A value for -fsanitize=, such as address or thread")

if(NOT CMAKE_BUILD_TYPE AND PROJECT_IS_TOP_LEVEL)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(warnings -Wall -Wextra -Wno-missing-field-initializers $<$<BOOL:${METALCORE_WERROR}>:-Werror>)
list(APPEND warnings $<$<CXX_COMPILER_ID:GNU>:-Wno-restrict>) # GCC 12 misreads `"text" + string`.
if(METALCORE_SANITIZER)
  add_compile_options(-fsanitize=${METALCORE_SANITIZER} -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${METALCORE_SANITIZER})
endif()

set(cpp "${PROJECT_SOURCE_DIR}/cpp")
file(GLOB_RECURSE embedded CONFIGURE_DEPENDS RELATIVE "${cpp}"
  "${cpp}/shaders/*" "${cpp}/msl/stdlib/*" "${cpp}/drivers/cpu/kernel/*" "${cpp}/drivers/cuda/kernel/*")
list(TRANSFORM embedded PREPEND "${cpp}/" OUTPUT_VARIABLE embedded_paths)
add_custom_command(OUTPUT embedded.cpp
  COMMAND "${CMAKE_COMMAND}" "-DBASE=${cpp}" "-DFILES=${embedded}" -DOUTPUT=embedded.cpp
          -P "${PROJECT_SOURCE_DIR}/cmake/embed.cmake"
  DEPENDS ${embedded_paths} cmake/embed.cmake
  COMMENT "Embedding shaders" VERBATIM)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS "${cpp}/core/*.cpp" "${cpp}/drivers/*.cpp" "${cpp}/msl/*.cpp"
  "${cpp}/program/*.cpp")
list(FILTER sources EXCLUDE REGEX "/cpp/drivers/metal/[^/]*$")
add_library(metalcore SHARED ${sources} embedded.cpp)
add_library(metalcore::metalcore ALIAS metalcore)
set_target_properties(metalcore PROPERTIES UNITY_BUILD_MODE GROUP)
foreach(source ${sources})
  cmake_path(GET source PARENT_PATH folder)
  cmake_path(GET folder FILENAME folder)
  set_source_files_properties("${source}" PROPERTIES UNITY_GROUP "${folder}")
endforeach()
find_package(Threads REQUIRED)
target_compile_features(metalcore PUBLIC cxx_std_20)
target_compile_options(metalcore PRIVATE ${warnings} -fvisibility-inlines-hidden
  $<$<PLATFORM_ID:Linux>:-fno-semantic-interposition>)
target_link_options(metalcore PRIVATE $<$<PLATFORM_ID:Linux>:-Wl,-Bsymbolic-functions>)
target_include_directories(metalcore
  PUBLIC "$<BUILD_INTERFACE:${cpp}/include>"
  PRIVATE "${cpp}")
target_link_libraries(metalcore PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
include(cmake/json.cmake)
if(APPLE)
  include(cmake/metal.cmake)
endif()

# A wheel carries the whole CMake package inside the Python package.
include(CMakePackageConfigHelpers)
write_basic_package_version_file(metalcore-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(TARGETS metalcore EXPORT metalcore-targets LIBRARY DESTINATION lib INCLUDES DESTINATION include)
install(DIRECTORY "${cpp}/include/" DESTINATION include)
install(EXPORT metalcore-targets NAMESPACE metalcore:: DESTINATION lib/cmake/metalcore)
install(FILES cmake/metalcore-config.cmake "${PROJECT_BINARY_DIR}/metalcore-config-version.cmake"
  DESTINATION lib/cmake/metalcore)

if(METALCORE_PYTHON)
  add_subdirectory(cpp/bindings)
endif()
if(METALCORE_TESTS)
  enable_testing()
  add_subdirectory(tests/cpp)
endif()
