# The loader initialises a linked library before a preloaded one.
add_library(early_library SHARED early_library.cpp)
add_library(plugin MODULE plugin.cpp)
foreach(target early_library plugin)
  target_compile_options(${target} PRIVATE -fno-builtin)
endforeach()

set(under_tenure_run ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/tenure run --quiet --)
tenure_add_tests(preload_tests FOLDERS . LINK tenure::tenure early_library ${CMAKE_DL_LIBS}
  LAUNCHER ${under_tenure_run})
target_compile_options(preload_tests PRIVATE -fno-builtin)
target_compile_definitions(preload_tests PRIVATE TENURE_PLUGIN="$<TARGET_FILE:plugin>")
add_dependencies(preload_tests plugin tenure_command)

foreach(next jemalloc.so.2 tcmalloc_minimal.so.4)
  add_test(NAME Preload.InFrontOf.lib${next}
    COMMAND env LD_PRELOAD=lib${next} ${under_tenure_run} $<TARGET_FILE:preload_tests>
      --gtest_filter=PreloadAnyMalloc.*)
  set_tests_properties(Preload.InFrontOf.lib${next} PROPERTIES
    FAIL_REGULAR_EXPRESSION "cannot be preloaded")
endforeach()

add_executable(confined confined.cpp)
target_include_directories(confined PRIVATE ..)
target_compile_options(confined PRIVATE -fno-builtin)
set(tenure_run ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/tenure run)
foreach(way prctl syscall)
  add_test(NAME Preload.ConfinedBy.${way} COMMAND ${tenure_run} -- $<TARGET_FILE:confined> ${way})
  add_test(NAME Capped.ConfinedBy.${way}
    COMMAND ${tenure_run} --memory 200MiB --directory /var/tmp -- $<TARGET_FILE:confined> ${way})
endforeach()

add_subdirectory(capped)
add_subdirectory(pytorch)
add_subdirectory(shared)
