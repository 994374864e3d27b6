include("${CMAKE_CURRENT_LIST_DIR}/metalcore-targets.cmake")
