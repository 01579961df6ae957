# The programs that the cases run on the emulated machine. None allocates from a workspace.
foreach(program load async_read replay stalled_fill)
  add_executable(container_${program} workloads/${program}.cpp)
  target_include_directories(container_${program} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  # Otherwise the compiler could drop an allocation, and the checks of its bytes with it.
  target_compile_options(container_${program} PRIVATE -fno-builtin)
endforeach()
target_sources(container_replay PRIVATE ${PROJECT_SOURCE_DIR}/bench/replay/script.cpp)
target_include_directories(container_replay PRIVATE ${PROJECT_SOURCE_DIR}/bench)
target_link_libraries(container_replay PRIVATE tenure::tenure fmt::fmt)
