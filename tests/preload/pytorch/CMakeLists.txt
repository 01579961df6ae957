foreach(target c10_stand_in c10_copy c10_inlined)
  add_library(${target} MODULE libc10.cpp)
  # As in PyTorch's wheels, its calls of its own functions go through the loader.
  target_compile_options(${target} PRIVATE -fsemantic-interposition)
endforeach()
target_compile_definitions(c10_inlined PRIVATE INLINES_FREE)
set_target_properties(c10_copy c10_inlined PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

# Only the libraries for AArch64 replace PyTorch's functions. For another processor, this links
# their objects again with that file, as `<library>_for_pytorch`.
function(tenure_add_pytorch_tests target library)
  cmake_parse_arguments(PARSE_ARGV 2 given "" "" "PARTS;ENVIRONMENT")
  if(NOT CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
    set(twin ${library}_for_pytorch)
    add_library(${twin} MODULE ${PROJECT_SOURCE_DIR}/preload/pytorch_calls.cpp $<TARGET_OBJECTS:${library}>)
    target_include_directories(${twin} PRIVATE ${PROJECT_SOURCE_DIR})
    target_compile_definitions(${twin} PRIVATE TENURE_REPLACES_PYTORCH_CALLS
      $<TARGET_PROPERTY:${library},COMPILE_DEFINITIONS>)
    target_link_libraries(${twin} PRIVATE preload_runtime ${given_PARTS})
    get_target_property(link_options ${library} LINK_OPTIONS)
    target_link_options(${twin} PRIVATE ${link_options})
    set_target_properties(${twin} PROPERTIES CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
    add_dependencies(${twin} ${library})
    set(library ${twin})
  endif()
  tenure_add_tests(${target} FOLDERS . LINK ${CMAKE_DL_LIBS}
    LAUNCHER env LD_PRELOAD=$<TARGET_FILE:${library}> ${given_ENVIRONMENT})
  target_compile_definitions(${target} PRIVATE TENURE_LIBC10="$<TARGET_FILE:c10_stand_in>"
    TENURE_LIBC10_COPY="$<TARGET_FILE:c10_copy>" TENURE_LIBC10_INLINED="$<TARGET_FILE:c10_inlined>")
  add_dependencies(${target} ${library} c10_stand_in c10_copy c10_inlined)
endfunction()

tenure_add_pytorch_tests(pytorch_tests tenure_preload)
target_compile_definitions(pytorch_tests PRIVATE SUITE=PyTorchCalls)

set(cap_mib 96)
tenure_add_pytorch_tests(capped_pytorch_tests tenure_capped PARTS capped_paging capped_calls
  ENVIRONMENT TENURE_MEMORY=${cap_mib}MiB TENURE_DIRECTORY=/var/tmp)
target_compile_definitions(capped_pytorch_tests PRIVATE SUITE=PyTorchCallsUnderACap TENURE_CAP_MIB=${cap_mib})
