find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)
include(GoogleTest)

add_test(NAME Layers.IncludesPointDownward
  COMMAND ${CMAKE_COMMAND} -P ${CMAKE_CURRENT_SOURCE_DIR}/layers.cmake)

if(TENURE_SANITIZE)
  add_compile_definitions(TENURE_SANITIZED)
else()  # a user's project would have to be built with the same sanitizer
  foreach(way find_package pkg-config subdirectory)
    add_test(NAME Package.${way}
      COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/package/consume ${way} ${PROJECT_BINARY_DIR})
  endforeach()
endif()

# A program from every *_test.cpp in some folders. There are few, because GoogleTest's headers take
# longer to compile than most folders do.
function(tenure_add_tests target)
  cmake_parse_arguments(PARSE_ARGV 1 given "" "" "FOLDERS;LINK")
  list(TRANSFORM given_FOLDERS APPEND /*_test.cpp)
  file(GLOB sources CONFIGURE_DEPENDS ${given_FOLDERS})
  add_executable(${target} ${sources})
  target_include_directories(${target} PRIVATE .)
  target_link_libraries(${target} PRIVATE ${given_LINK} GTest::gmock GTest::gtest_main)
  # Tests spend their time in the library; optimising them only slows the build.
  target_compile_options(${target} PRIVATE -O0)
  target_compile_definitions(${target} PRIVATE
    TENURE_FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}/fixtures")
  gtest_discover_tests(${target} DISCOVERY_MODE PRE_TEST)
endfunction()

tenure_add_tests(array_tests FOLDERS base device shape array layer adapters upstream
  LINK tenure::tenure)

tenure_add_tests(workspace_tests FOLDERS workspace workspace/paging LINK tenure::tenure rapidcheck)
target_sources(workspace_tests PRIVATE ../bench/replay/script.cpp)
target_include_directories(workspace_tests PRIVATE ../bench)

tenure_add_tests(trace_tests FOLDERS trace plan report cli
  LINK tenure_objects rapidcheck nlohmann_json::nlohmann_json util)
target_compile_definitions(trace_tests PRIVATE TENURE_COMMAND="$<TARGET_FILE:tenure_command>")
add_dependencies(trace_tests tenure_command)

add_subdirectory(examples/train)
add_subdirectory(gpu)
