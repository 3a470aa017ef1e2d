# Builds the demo against an installed lastlap:
#   cmake -B build -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build
cmake_minimum_required(VERSION 3.13)
project(flowmeter C)

find_package(lastlap 1.0 REQUIRED)

file(GLOB sources ../demo/*.c)
add_executable(flowmeter ${sources})
target_compile_options(flowmeter PRIVATE -g)
target_link_libraries(flowmeter PRIVATE lastlap::lastlap)
