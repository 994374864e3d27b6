cmake_minimum_required(VERSION 3.24)
project(embed LANGUAGES CXX)

find_package(metalcore CONFIG REQUIRED)
add_executable(embed main.cpp)
target_link_libraries(embed PRIVATE metalcore::metalcore)

add_executable(quantised quantised.cpp)
target_link_libraries(quantised PRIVATE metalcore::metalcore)
