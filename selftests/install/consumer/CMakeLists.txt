# SPDX-License-Identifier: MIT
# The tests put the manual's example in manual.cmake, and a copy of version.c in prog.c.
cmake_minimum_required(VERSION 4.4)
project(consumer C)
add_link_options(LINKER:--as-needed)

add_executable(prog prog.c)
include(manual.cmake)

add_executable(shared whose_malloc.c)
target_link_libraries(shared karena::karena)
add_executable(static whose_malloc.c)
target_link_libraries(static karena::karena-static)
add_executable(heap request_heap.c)
target_link_libraries(heap karena::karena-heap)
add_executable(heap-static request_heap.c)
target_link_libraries(heap-static karena::karena-heap-static)
add_executable(collector collector.c)
target_link_libraries(collector karena::karena-gc)

find_package(karena 99 QUIET)
if(karena_FOUND)
	message(FATAL_ERROR "karena ${karena_VERSION} passed for version 99")
endif()
