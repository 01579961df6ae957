# A project of a user's, which takes Tenure from an installation. It builds the examples and the
# manual's snippets of the release that is unpacked in RELEASE, by that release's own CMake files.
cmake_minimum_required(VERSION 3.22)
project(release LANGUAGES C CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_UNITY_BUILD ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
find_package(tenure 0.1 REQUIRED)
find_package(fmt REQUIRED)
find_package(GTest REQUIRED)
include(GoogleTest)

# The stand-in driver and ONNX Runtime are those of this tree's build, which is in BUILD.
add_library(cuda_stand_in INTERFACE IMPORTED)
target_link_libraries(cuda_stand_in INTERFACE ${BUILD}/stand_in/libcuda.so)
set(PROJECT_BINARY_DIR ${BUILD})
include(../../cmake/onnxruntime.cmake)
set(tests_onnxruntime ON)

set(PROJECT_SOURCE_DIR ${RELEASE})
foreach(folder tests/docs examples/train examples/adapters)
  add_subdirectory(${RELEASE}/${folder} ${folder})
endforeach()
