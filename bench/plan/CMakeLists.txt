add_executable(plan_bench main.cpp peer.cpp)
target_include_directories(plan_bench PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_compile_definitions(plan_bench PRIVATE
  PEER_SCRIPT="${CMAKE_CURRENT_SOURCE_DIR}/supermalloc.py")
target_link_libraries(plan_bench PRIVATE tenure::tenure fmt::fmt)
