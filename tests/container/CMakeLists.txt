# The programs that the cases run on the emulated machine. They know nothing of Tenure.
foreach(program load async_read)
  add_executable(container_${program} workloads/${program}.cpp)
  target_include_directories(container_${program} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  # Otherwise the compiler could drop an allocation, and the checks of its bytes with it.
  target_compile_options(container_${program} PRIVATE -fno-builtin)
endforeach()
