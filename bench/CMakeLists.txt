find_package(benchmark REQUIRED)

file(GLOB micro_sources CONFIGURE_DEPENDS micro/*.cpp)
add_executable(micro ${micro_sources})
target_link_libraries(micro PRIVATE tenure::tenure benchmark::benchmark_main)

file(GLOB replay_sources CONFIGURE_DEPENDS replay/*.cpp)
add_executable(replay ${replay_sources})
target_include_directories(replay PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(replay PRIVATE tenure::tenure fmt::fmt)

add_executable(preload_costs preload/main.cpp preload/traps.cpp)
target_include_directories(preload_costs PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(preload_costs PRIVATE fmt::fmt)
target_compile_options(preload_costs PRIVATE -fno-builtin)  # or unused blocks would be left out

add_subdirectory(plan)
