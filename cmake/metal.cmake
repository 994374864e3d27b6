# Adds the Metal driver to the `metalcore` target.
if(NOT CMAKE_CXX_COMPILER_ID MATCHES "Clang")
  message(FATAL_ERROR "The Metal driver needs Clang, for blocks; got ${CMAKE_CXX_COMPILER_ID}. "
    "Install Apple's with `xcode-select --install`, and set CXX=clang++.")
endif()

include("${CMAKE_CURRENT_LIST_DIR}/metal_cpp.cmake")
metalcore_find_metal_cpp(metal_cpp "${PROJECT_BINARY_DIR}/metal-cpp")

file(GLOB metal_sources CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/cpp/drivers/metal/*.cpp")
target_sources(metalcore PRIVATE ${metal_sources})
target_include_directories(metalcore SYSTEM PRIVATE "${metal_cpp}")
target_compile_definitions(metalcore PRIVATE METALCORE_HAS_METAL)
# metal-cpp looks its classes up once, at load, so the frameworks must load first. Without
# CoreGraphics a command-line program is given no default device.
target_link_libraries(metalcore PRIVATE
  "-framework CoreFoundation" "-framework CoreGraphics" "-framework Foundation" "-framework IOKit"
  "-framework Metal" objc)
