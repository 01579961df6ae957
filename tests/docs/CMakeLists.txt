# Each C++ snippet of the manual becomes the body of a test.
file(GLOB pages CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/README.md ${PROJECT_SOURCE_DIR}/docs/*.md)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${pages})

set(source "#include \"docs/prelude.hpp\"\nnamespace tenure::test {\n")
foreach(page IN LISTS pages)
  file(READ ${page} rest)
  cmake_path(GET page STEM name)
  string(MAKE_C_IDENTIFIER ${name} name)
  set(number 0)
  while(rest MATCHES "```cpp\n([^`]*)```(.*)")
    set(rest "${CMAKE_MATCH_2}")
    math(EXPR number "${number} + 1")
    string(APPEND source "TEST_F(Manual, ${name}_${number}) {\n${CMAKE_MATCH_1}}\n")
  endwhile()
endforeach()
string(APPEND source "}\n")
file(CONFIGURE OUTPUT snippets.cpp CONTENT "@source@" @ONLY)

add_executable(manual_tests ${CMAKE_CURRENT_BINARY_DIR}/snippets.cpp)
target_include_directories(manual_tests PRIVATE ..)
# The stand-in is linked, so that the library finds it as the driver.
target_link_libraries(manual_tests PRIVATE
  tenure::tenure cuda_stand_in onnxruntime::onnxruntime GTest::gtest_main)
target_compile_definitions(manual_tests PRIVATE
  TENURE_FIXTURES="${PROJECT_SOURCE_DIR}/tests/fixtures")
target_link_options(manual_tests PRIVATE LINKER:--no-as-needed)
target_compile_options(manual_tests PRIVATE -O0 -UNDEBUG)
gtest_discover_tests(manual_tests DISCOVERY_MODE PRE_TEST)
