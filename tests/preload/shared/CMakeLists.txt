tenure_add_tests(shared_tests FOLDERS .
  LAUNCHER ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/tenure run --quiet --share --)
target_compile_options(shared_tests PRIVATE -O1 -fno-builtin)
add_dependencies(shared_tests tenure_command)
