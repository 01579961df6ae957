tenure_add_tests(onnxruntime_tests FOLDERS . LINK tenure::tenure onnxruntime::onnxruntime)
target_sources(onnxruntime_tests PRIVATE from_c.c)
set_target_properties(onnxruntime_tests PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)

add_test(NAME OnnxRuntime.ExampleGivesEachRunsPeak
  COMMAND onnxruntime_example ${PROJECT_SOURCE_DIR}/tests/fixtures/gram.onnx)
set_tests_properties(OnnxRuntime.ExampleGivesEachRunsPeak PROPERTIES PASS_REGULAR_EXPRESSION
  "256: 2[0-9.]+ KiB at the peak.*1024: 4.0 MiB at the peak.*256: 2[0-9.]+ KiB")
