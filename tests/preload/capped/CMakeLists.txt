add_library(device_libraries SHARED device_libraries.cpp)
add_library(device_user MODULE device_user.cpp)
target_link_libraries(device_user PRIVATE device_libraries)
add_library(ring_user SHARED ring_user.cpp)
foreach(target device_libraries ring_user)
  target_include_directories(${target} PRIVATE ../..)
endforeach()
target_compile_options(ring_user PRIVATE -O2)  # so that the call's number is beside the call

tenure_add_tests(capped_tests FOLDERS . LINK ring_user ${CMAKE_DL_LIBS} rt
  LAUNCHER ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/tenure run --quiet --memory 96MiB --directory /var/tmp --)
gtest_discover_tests(capped_tests DISCOVERY_MODE PRE_TEST TEST_PREFIX Frames. TEST_LIST framed_tests
  PROPERTIES ENVIRONMENT TENURE_TEST_FRAMES=1)
target_sources(capped_tests PRIVATE capped.cpp)
target_compile_options(capped_tests PRIVATE -fno-builtin)
target_compile_definitions(capped_tests PRIVATE TENURE_DEVICE_USER="$<TARGET_FILE:device_user>")
add_dependencies(capped_tests device_user tenure_command)
