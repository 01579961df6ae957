cmake_minimum_required(VERSION 3.22)
project(tenure VERSION 0.2.0 DESCRIPTION "A memory runtime for deep-learning loops" LANGUAGES C CXX)

option(TENURE_DEVELOPER "Also build the examples, tests and benchmarks" OFF)
option(TENURE_PYTHON "Also build the Python package, as the install component `python`" OFF)
option(TENURE_GPU_TESTS "Of the tests, build only those for a GPU" OFF)
set(TENURE_SANITIZE "" CACHE STRING "A value for -fsanitize=, such as address,undefined")

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "The build type" FORCE)
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
# Most of a file's compile time is its headers, so compiling many as one unit is several times
# faster, and so is linting them. Names in unnamed namespaces must differ within a unit.
if(NOT DEFINED CMAKE_UNITY_BUILD)
  set(CMAKE_UNITY_BUILD ON)
endif()
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
if(TENURE_DEVELOPER)
  add_compile_options(-Wall -Wextra -Wpedantic -Wshadow -Wno-missing-field-initializers)
  set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
endif()
# These two have a malloc of their own, so the preloaded libraries cannot be built with them.
if(NOT TENURE_SANITIZE MATCHES "address|thread")
  set(builds_preload ON)
endif()
if(TENURE_SANITIZE)
  add_compile_options(-fsanitize=${TENURE_SANITIZE} -fno-sanitize-recover=all)
  add_link_options(-fsanitize=${TENURE_SANITIZE})
  if(CMAKE_CXX_COMPILER_ID STREQUAL Clang)
    # Shared, as GCC's is, so that the tests which fail the library's calls spare the sanitizer's.
    execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-runtime-dir
      OUTPUT_VARIABLE runtime_dir OUTPUT_STRIP_TRAILING_WHITESPACE)
    add_link_options(-shared-libsan LINKER:-rpath,${runtime_dir})
  endif()
endif()

include(GNUInstallDirs)
include(cmake/dependencies.cmake)

set(paging_layers "os|store|remap|share|pager|limit|record")  # of src/, which only a preloaded library can use
add_subdirectory(src)
include(cmake/package.cmake)
if(PROJECT_IS_TOP_LEVEL)
  # The preloaded libraries are alone in their folder, which `tenure run` may add to a search path.
  set(preload_install_dir ${CMAKE_INSTALL_LIBDIR}/tenure)
  file(RELATIVE_PATH preload_from_bin ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR}/tenure)
  add_subdirectory(cli)
  if(builds_preload)
    add_subdirectory(preload)
  endif()
endif()

# ONNX Runtime is fetched for the machine that builds, so a cross build's tests go without it.
if(TENURE_DEVELOPER AND NOT TENURE_SANITIZE AND NOT CMAKE_CROSSCOMPILING)
  set(tests_onnxruntime ON)
endif()
if(TENURE_PYTHON OR tests_onnxruntime)
  include(cmake/onnxruntime.cmake)
endif()
if(TENURE_PYTHON)
  add_subdirectory(python)
endif()

if(TENURE_DEVELOPER)
  enable_testing()
  if(NOT TENURE_SANITIZE AND NOT CMAKE_CROSSCOMPILING)
    add_subdirectory(bench)
  endif()
  add_subdirectory(examples/adapters)
  add_subdirectory(examples/train)
  add_subdirectory(tests)
elseif(TENURE_GPU_TESTS)
  add_subdirectory(tests/gpu)
endif()
