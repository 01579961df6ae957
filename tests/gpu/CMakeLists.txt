find_package(GTest REQUIRED)
include(GoogleTest)

add_library(cuda_stand_in SHARED stand_in/machine.cpp stand_in/memory.cpp stand_in/streams.cpp)
target_include_directories(cuda_stand_in PUBLIC .. ${PROJECT_SOURCE_DIR}/src)
set_target_properties(cuda_stand_in PROPERTIES OUTPUT_NAME cuda SOVERSION 1
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/stand_in)
# Its templates must not bind to those of a program that fails its own allocations.
target_link_options(cuda_stand_in PRIVATE LINKER:-Bsymbolic-functions)
add_library(cudart_stand_in SHARED stand_in/runtime.cpp stand_in/kernels.cpp stand_in/nccl.cpp)
target_link_libraries(cudart_stand_in PRIVATE cuda_stand_in)
set_target_properties(cudart_stand_in PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/stand_in)

# One program for both drivers. It gets the real one unless LD_LIBRARY_PATH names the stand-in.
file(GLOB sources CONFIGURE_DEPENDS *_test.cpp)
add_executable(gpu_tests ${sources} ${PROJECT_SOURCE_DIR}/bench/replay/script.cpp)
target_include_directories(gpu_tests PRIVATE ${PROJECT_SOURCE_DIR}/bench)
target_link_libraries(gpu_tests PRIVATE tenure_objects cuda_stand_in GTest::gmock GTest::gtest_main)
target_compile_options(gpu_tests PRIVATE -O0 -fno-sanitize=undefined)
target_compile_definitions(gpu_tests PRIVATE TENURE_FIXTURES="${PROJECT_SOURCE_DIR}/tests/fixtures")
set_target_properties(gpu_tests PROPERTIES SKIP_BUILD_RPATH ON
  CROSSCOMPILING_EMULATOR "${CMAKE_COMMAND};-E;env;LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/stand_in")
gtest_discover_tests(gpu_tests DISCOVERY_MODE PRE_TEST)

add_test(NAME Devices.AreListed COMMAND tenure_command devices)
set_tests_properties(Devices.AreListed PROPERTIES
  ENVIRONMENT LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/stand_in
  PASS_REGULAR_EXPRESSION "cpu\\(0\\).*gpu\\(1\\) +Stand-in 1, 4.0 GiB free of 4.0 GiB")

find_path(TENURE_CUDA_HEADER cuda.h PATHS /usr/local/cuda/include)
if(TENURE_CUDA_HEADER)
  add_library(cuda_abi_check OBJECT abi_check.cpp)
  target_include_directories(cuda_abi_check PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_include_directories(cuda_abi_check SYSTEM PRIVATE ${TENURE_CUDA_HEADER})
  add_dependencies(gpu_tests cuda_abi_check)
endif()
