# libFuzzer comes with Clang. Any other build only lists the sources, for clang-tidy and editors.
set(can_fuzz OFF)
if(CMAKE_CXX_COMPILER_ID STREQUAL Clang AND TENURE_SANITIZE MATCHES address)
  set(can_fuzz ON)
endif()
add_custom_target(fuzzers)

foreach(name journal trace profile snapshot sizes context shape idx workspace pager freezer)
  add_executable(fuzz_${name} ${name}.cpp)
  target_include_directories(fuzz_${name} PRIVATE ..)
  target_link_libraries(fuzz_${name} PRIVATE tenure_objects)
  add_dependencies(fuzzers fuzz_${name})
  if(NOT can_fuzz)
    set_target_properties(fuzz_${name} PROPERTIES EXCLUDE_FROM_ALL ON)
    continue()
  endif()
  target_compile_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer -static-libsan)
  set(runs $<IF:$<IN_LIST:${name},pager$<SEMICOLON>freezer>,60,500>)  # each of those waits for the disk
  add_test(NAME Fuzz.${name}
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run ${PROJECT_BINARY_DIR} ${name} -seed=1 -runs=${runs})
endforeach()

target_link_libraries(fuzz_pager PRIVATE paging_objects)
target_link_libraries(fuzz_freezer PRIVATE paging_objects)

target_sources(fuzz_idx PRIVATE ${PROJECT_SOURCE_DIR}/examples/train/data/idx.cpp)
target_include_directories(fuzz_idx PRIVATE ${PROJECT_SOURCE_DIR}/examples/train)
target_link_libraries(fuzz_idx PRIVATE ZLIB::ZLIB)
