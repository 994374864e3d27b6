cmake_minimum_required(VERSION 3.24)
project(embed LANGUAGES C CXX)

find_package(metalcore CONFIG REQUIRED)
add_executable(embed main.cpp)
target_link_libraries(embed PRIVATE metalcore::metalcore)

add_executable(quantised quantised.cpp)
target_link_libraries(quantised PRIVATE metalcore::metalcore)

add_executable(classify classify.cpp)
target_link_libraries(classify PRIVATE metalcore::metalcore)

add_executable(heat heat.c)
target_link_libraries(heat PRIVATE metalcore::metalcore)

add_executable(generate generate.cpp)
target_link_libraries(generate PRIVATE metalcore::metalcore)
