add_executable(pmr_example pmr.cpp)
target_link_libraries(pmr_example PRIVATE tenure::tenure)

add_executable(c_example loop.c)
target_link_libraries(c_example PRIVATE tenure::tenure)

if(tests_onnxruntime)
  add_executable(onnxruntime_example onnxruntime.cpp)
  target_link_libraries(onnxruntime_example PRIVATE tenure::tenure onnxruntime::onnxruntime)
endif()
