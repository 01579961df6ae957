add_library(device_libraries SHARED device_libraries.cpp)
add_library(device_user MODULE device_user.cpp)
target_link_libraries(device_user PRIVATE device_libraries)
add_library(ring_user SHARED ring_user.cpp)
add_executable(bare_discard bare_discard.cpp)
foreach(target device_libraries ring_user bare_discard)
  target_include_directories(${target} PRIVATE ../..)
endforeach()
foreach(target ring_user bare_discard)
  # So that the call's number is beside the call.
  target_compile_options(${target} PRIVATE -O2 -fno-sanitize=undefined)
endforeach()

set(capped ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/tenure run --quiet --memory 96MiB --directory /var/tmp --)
add_test(NAME Capped.AProgramThatDiscardsWithoutLibcGetsZeros
  COMMAND ${capped} $<TARGET_FILE:bare_discard>)
tenure_add_tests(capped_tests FOLDERS . LINK ring_user ${CMAKE_DL_LIBS} rt LAUNCHER ${capped})
gtest_discover_tests(capped_tests DISCOVERY_MODE PRE_TEST TEST_PREFIX Frames. TEST_LIST framed_tests
  PROPERTIES ENVIRONMENT TENURE_TEST_FRAMES=1)
target_sources(capped_tests PRIVATE capped.cpp)
target_compile_options(capped_tests PRIVATE -fno-builtin)
target_compile_definitions(capped_tests PRIVATE TENURE_DEVICE_USER="$<TARGET_FILE:device_user>")
add_dependencies(capped_tests bare_discard device_user tenure_command)
