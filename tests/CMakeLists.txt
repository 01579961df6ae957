find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)
find_package(ZLIB REQUIRED)
include(GoogleTest)

add_test(NAME Layers.IncludesPointDownward
  COMMAND ${CMAKE_COMMAND} -P ${CMAKE_CURRENT_SOURCE_DIR}/layers.cmake)

if(TENURE_SANITIZE)
  add_compile_definitions(TENURE_SANITIZED)
elseif(NOT CMAKE_CROSSCOMPILING)  # a user's project would have to be built in the same way
  foreach(way find_package pkg-config subdirectory)
    add_test(NAME Package.${way}
      COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/package/consume ${way} ${PROJECT_BINARY_DIR})
  endforeach()
  # It compiles the whole library, so it starts first and may take longer than a test.
  set_tests_properties(Package.subdirectory PROPERTIES COST 1000 TIMEOUT 1200)
  tenure_add_runtime(shared_runtime SHARED)
  add_test(NAME Package.exports
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/package/exports $<TARGET_FILE:shared_runtime>)
endif()

# A program from every *_test.cpp in some folders. There are few, because GoogleTest's headers take
# longer to compile than most folders do.
function(tenure_add_tests target)
  cmake_parse_arguments(PARSE_ARGV 1 given "" "" "FOLDERS;LINK;LAUNCHER;PROPERTIES")
  list(TRANSFORM given_FOLDERS APPEND /*_test.cpp)
  file(GLOB sources CONFIGURE_DEPENDS ${given_FOLDERS})
  add_executable(${target} ${sources})
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(${target} PRIVATE ${given_LINK} GTest::gmock GTest::gtest_main)
  # Tests spend their time in the library; optimising them, or UBSan, only slows the build.
  target_compile_options(${target} PRIVATE -O0 -fno-sanitize=undefined)
  target_compile_definitions(${target} PRIVATE
    TENURE_FIXTURES="${PROJECT_SOURCE_DIR}/tests/fixtures")
  set_property(TARGET ${target} APPEND PROPERTY CROSSCOMPILING_EMULATOR ${given_LAUNCHER})
  gtest_discover_tests(${target} DISCOVERY_MODE PRE_TEST PROPERTIES ${given_PROPERTIES})
endfunction()

tenure_add_tests(array_tests FOLDERS base device shape array layer adapters upstream
  LINK tenure::tenure)

tenure_add_tests(workspace_tests FOLDERS workspace workspace/paging misuse
  LINK tenure::tenure rapidcheck)
target_sources(workspace_tests PRIVATE ../bench/replay/script.cpp)
target_include_directories(workspace_tests PRIVATE ../bench)

tenure_add_tests(pool_tests FOLDERS pool LINK tenure_objects)

# As a user's program would be, with or without ASan, whichever way the library was built.
function(tenure_add_culprit target)
  add_executable(${target} misuse/misuse.cpp)
  target_link_libraries(${target} PRIVATE tenure::tenure ${ARGN})
  target_compile_options(${target} PRIVATE -O0 ${ARGN})
  string(TOUPPER ${target} macro)
  target_compile_definitions(workspace_tests PRIVATE ${macro}="$<TARGET_FILE:${target}>")
  add_dependencies(workspace_tests ${target})
endfunction()
tenure_add_culprit(misuse)
if(NOT TENURE_SANITIZE MATCHES thread)
  tenure_add_culprit(misuse_with_asan -fsanitize=address)
endif()

# glibc counts the blocks in its thread caches as live, which would hide a small leak.
tenure_add_tests(fault_tests FOLDERS faults LINK tenure_objects cuda_stand_in
  PROPERTIES ENVIRONMENT GLIBC_TUNABLES=glibc.malloc.tcache_count=0)
target_sources(fault_tests PRIVATE faults/injector.cpp)
file(STRINGS faults/injector.cpp wrapped REGEX "^FALLIBLE")
list(TRANSFORM wrapped REPLACE "^FALLIBLE\\(([^,]+),.*" "LINKER:--wrap=\\1")
target_link_options(fault_tests PRIVATE ${wrapped} LINKER:--wrap=syscall)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS faults/injector.cpp)

foreach(program soak exit)
  add_executable(${program} soak/${program}.cpp)
  target_include_directories(${program} PRIVATE .)
  target_link_libraries(${program} PRIVATE tenure::tenure)
endforeach()
add_test(NAME Soak.KeepsBytesAndMemoryOnEightThreads COMMAND soak 200000)
add_test(NAME Exit.WithLiveBlocksIsClean COMMAND exit)

tenure_add_tests(trace_tests FOLDERS trace plan report job cli
  LINK tenure_objects rapidcheck nlohmann_json::nlohmann_json ZLIB::ZLIB tenure::zstd util)
target_compile_definitions(trace_tests PRIVATE TENURE_COMMAND="$<TARGET_FILE:tenure_command>")
add_dependencies(trace_tests tenure_command)

if(tests_onnxruntime)
  add_subdirectory(adapters/onnxruntime)
  add_subdirectory(docs)
endif()
if(builds_preload)
  add_subdirectory(preload)
  add_subdirectory(container)
endif()
add_subdirectory(examples/train)
add_subdirectory(pager)
add_subdirectory(fuzz)
add_subdirectory(gpu)
