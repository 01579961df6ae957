# A project of a user's, which takes Tenure from an installation. With RELEASE_SOURCE, it also builds
# that release's examples, the snippets of its manual, and those of its tests that link no internals.
cmake_minimum_required(VERSION 3.22)
project(release LANGUAGES C CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_UNITY_BUILD ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
find_package(tenure 0.1 REQUIRED)
find_package(GTest REQUIRED)

add_executable(stored_files stored_files.cpp)
target_link_libraries(stored_files PRIVATE tenure::tenure GTest::gtest_main)
if(NOT RELEASE_SOURCE)
  return()
endif()

find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(rapidcheck REQUIRED)
find_program(command tenure REQUIRED)
include(GoogleTest)
enable_testing()

# The stand-in is this tree's, because it must answer the calls that this tree makes.
add_library(cuda_stand_in INTERFACE IMPORTED)
target_link_libraries(cuda_stand_in INTERFACE ${STAND_IN}/libcuda.so)

set(PROJECT_SOURCE_DIR ${RELEASE_SOURCE})  # where its own CMake files look for its pages
set(tests ${RELEASE_SOURCE}/tests)
foreach(folder examples/adapters examples/train tests/examples/train tests/docs)
  add_subdirectory(${RELEASE_SOURCE}/${folder} ${folder})
endforeach()
target_compile_options(train_core PRIVATE -O2)
add_test(NAME Example.Pmr COMMAND pmr_example)
add_test(NAME Example.C COMMAND c_example)

function(add_release_tests target)
  list(TRANSFORM ARGN PREPEND ${tests}/)
  file(GLOB sources ${ARGN})
  add_executable(${target} ${sources})
  target_include_directories(${target} PRIVATE ${tests} ${RELEASE_SOURCE}/bench)
  target_link_libraries(${target} PRIVATE tenure::tenure fmt::fmt rapidcheck
    nlohmann_json::nlohmann_json util GTest::gmock GTest::gtest_main)
  target_compile_definitions(${target} PRIVATE TENURE_FIXTURES="${tests}/fixtures"
    TENURE_COMMAND="${command}" MISUSE="$<TARGET_FILE:misuse>"
    MISUSE_WITH_ASAN="$<TARGET_FILE:misuse_with_asan>")
  gtest_discover_tests(${target} DISCOVERY_MODE PRE_TEST)
endfunction()

add_release_tests(array_tests base/* device/* shape/* array/* layer/* adapters/* upstream/*)
add_release_tests(workspace_tests workspace/*.cpp workspace/paging/*.cpp misuse/*_test.cpp
  ../bench/replay/script.cpp)
add_release_tests(trace_tests trace/* plan/plan_test.cpp report/* cli/*)
# Two of these take a constant from an internal header, and get the release's.
target_include_directories(trace_tests PRIVATE ${RELEASE_SOURCE}/src)

add_executable(misuse ${tests}/misuse/misuse.cpp)
add_executable(misuse_with_asan ${tests}/misuse/misuse.cpp)
add_executable(soak ${tests}/soak/soak.cpp)
add_executable(exit ${tests}/soak/exit.cpp)
foreach(program misuse misuse_with_asan soak exit)
  target_include_directories(${program} PRIVATE ${tests})
  target_link_libraries(${program} PRIVATE tenure::tenure)
endforeach()
target_compile_options(misuse_with_asan PRIVATE -fsanitize=address)
target_link_options(misuse_with_asan PRIVATE -fsanitize=address)
add_test(NAME Soak.KeepsBytesAndMemoryOnEightThreads COMMAND soak 200000)
add_test(NAME Exit.WithLiveBlocksIsClean COMMAND exit)
