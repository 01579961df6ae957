# libFuzzer comes with Clang. Any other build only lists the sources, for clang-tidy and editors.
set(can_fuzz OFF)
if(CMAKE_CXX_COMPILER_ID STREQUAL Clang AND TENURE_SANITIZE MATCHES address)
  set(can_fuzz ON)
endif()
add_custom_target(fuzzers)

foreach(name trace sizes context shape idx workspace)
  add_executable(fuzz_${name} ${name}.cpp)
  target_include_directories(fuzz_${name} PRIVATE .. ${PROJECT_SOURCE_DIR})
  target_link_libraries(fuzz_${name} PRIVATE tenure::tenure)
  add_dependencies(fuzzers fuzz_${name})
  if(NOT can_fuzz)
    set_target_properties(fuzz_${name} PROPERTIES EXCLUDE_FROM_ALL ON)
    continue()
  endif()
  target_compile_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  add_test(NAME Fuzz.${name}
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run ${PROJECT_BINARY_DIR} ${name} -seed=1 -runs=500)
endforeach()

target_sources(fuzz_sizes PRIVATE ${PROJECT_SOURCE_DIR}/cli/duration.cpp)
target_link_libraries(fuzz_idx PRIVATE train_core)
