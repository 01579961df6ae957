find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

# The module and the PyTorch shim must share one copy of the library, however `tenure` is linked.
tenure_add_runtime(python_runtime SHARED)
set_target_properties(python_runtime PROPERTIES OUTPUT_NAME tenure)

file(GLOB sources CONFIGURE_DEPENDS src/*.cpp src/*.c)
# The library does not export these.
set(borrowed ../src/base/background_thread.cpp ../src/base/futex.cpp ../src/record/python_stack.cpp)
nanobind_add_module(_core NB_SUPPRESS_WARNINGS ${sources} ${borrowed})
target_include_directories(_core PRIVATE ../src)
# Its sources are not ours to warn about or to lint.
target_compile_options(nanobind-static PRIVATE -w)
set_target_properties(nanobind-static PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
target_link_libraries(_core PRIVATE python_runtime Python::NumPy ${CMAKE_DL_LIBS}
  $<TARGET_NAME_IF_EXISTS:onnxruntime::headers>)
target_compile_definitions(_core PRIVATE TENURE_VERSION="${PROJECT_VERSION}"
  TENURE_HAS_ONNXRUNTIME=$<TARGET_EXISTS:onnxruntime::headers>)
set_target_properties(_core PROPERTIES INSTALL_RPATH $ORIGIN)
# A RUNPATH would hide the interpreter's own search path. Under conda, importing tenure would then
# load the system's libstdc++, which can be too old for the PyTorch that is imported next.
target_link_options(_core PRIVATE LINKER:--disable-new-dtags)

# Without INCLUDE_PRIVATE, `with_` would count as private.
nanobind_add_stub(python_stub MODULE _core OUTPUT _core.pyi DEPENDS _core INCLUDE_PRIVATE
  PYTHON_PATH $<TARGET_FILE_DIR:_core> PATTERN_FILE ${CMAKE_CURRENT_SOURCE_DIR}/stub_patterns.txt)
add_custom_target(python_package DEPENDS python_stub tenure_command)

set(component COMPONENT python EXCLUDE_FROM_ALL)
install(TARGETS _core python_runtime LIBRARY DESTINATION tenure ${component})
install(DIRECTORY tenure DESTINATION . ${component} PATTERN __pycache__ EXCLUDE)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/_core.pyi DESTINATION tenure ${component})
if(SKBUILD)
  install(TARGETS tenure_command RUNTIME DESTINATION ${SKBUILD_SCRIPTS_DIR} ${component})
  install(TARGETS tenure_preload tenure_capped
    LIBRARY DESTINATION ${SKBUILD_DATA_DIR}/${preload_install_dir} ${component})
endif()

# The shim is compiled where it is used, against the C interface.
install(DIRECTORY shim/ DESTINATION tenure/_shim ${component})
install(FILES ../include/tenure/tenure.h DESTINATION tenure/_shim/tenure ${component})
install(FILES ../include/tenure/base/api.h DESTINATION tenure/_shim/tenure/base ${component})
install(FILES ../include/tenure/workspace/driver_usage.hpp DESTINATION tenure/_shim/tenure/workspace
  ${component})

# Never built: it puts the shim in the compile database, for clang-tidy and editors.
if(TENURE_DEVELOPER)
  set(torch ${Python_SITEARCH}/torch)
  file(REAL_PATH ${torch}/lib/libc10.so c10)
  cmake_path(GET c10 PARENT_PATH c10_folder)
  file(GLOB shim_sources CONFIGURE_DEPENDS shim/*.cpp)
  add_library(torch_shim OBJECT EXCLUDE_FROM_ALL ${shim_sources})
  target_include_directories(torch_shim PRIVATE ${PROJECT_SOURCE_DIR}/include)
  target_include_directories(torch_shim SYSTEM PRIVATE ${c10_folder}/../include)
  if(EXISTS ${c10_folder}/libc10_cuda.so)
    target_sources(torch_shim PRIVATE shim/cuda/cuda_allocator.cpp)
    target_include_directories(torch_shim SYSTEM PRIVATE ${Python_SITEARCH}/nvidia/cu13/include
      ${Python_SITEARCH}/triton/backends/nvidia/include)
  endif()
endif()
