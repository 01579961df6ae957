# Every process maps this library, so it has a lean build of the workspace: one from which the
# linker can drop what is unused, and whose fmt does not bring in the standard library's locales.
file(GLOB_RECURSE runtime_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/*.cpp)
list(FILTER runtime_sources INCLUDE REGEX "/src/(base|device|disk|workspace)/")
add_library(preload_runtime OBJECT ${runtime_sources})
target_include_directories(preload_runtime PUBLIC ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(preload_runtime PUBLIC fmt::fmt-header-only Threads::Threads ${CMAKE_DL_LIBS})
target_compile_options(preload_runtime PUBLIC -ffunction-sections -fdata-sections)
target_compile_definitions(preload_runtime PUBLIC
  "FMT_STATIC_THOUSANDS_SEPARATOR=','" FMT_USE_LOCALE=0)  # before fmt 11, and from it on
set_target_properties(preload_runtime PROPERTIES EXPORT_COMPILE_COMMANDS OFF
  POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)

if(TENURE_SANITIZE)
  # The sanitizer's runtime would be loaded into every process, with the system's C++ library, and
  # would report from inside malloc. A finding raises SIGILL instead.
  target_compile_options(preload_runtime PUBLIC -fsanitize-undefined-trap-on-error -fno-sanitize=vptr)
endif()

get_target_property(command_dir tenure_command RUNTIME_OUTPUT_DIRECTORY)

function(tenure_add_preload target has_cap)
  add_library(${target} MODULE ${ARGN})
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR})
  target_compile_definitions(${target} PRIVATE TENURE_HAS_CAP=${has_cap})
  target_link_libraries(${target} PRIVATE preload_runtime)
  target_compile_options(${target} PRIVATE -fno-plt)
  # It has a hidden C++ runtime of its own, so that it neither needs the host's nor shadows it.
  target_link_options(${target} PRIVATE -static-libstdc++ -static-libgcc
    LINKER:--exclude-libs,ALL,--gc-sections,--as-needed,-z,now,-z,nodelete,-z,defs
    LINKER:-Bsymbolic-functions  # a program's own malloc may not be ready when this library starts
    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
  # The build tree has it where an installed command would look.
  set_target_properties(${target} PROPERTIES
    CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON
    LIBRARY_OUTPUT_DIRECTORY ${command_dir}/${preload_from_bin}
    LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
  add_dependencies(tenure_command ${target})
  install(TARGETS ${target} LIBRARY DESTINATION ${preload_install_dir})
endfunction()

# A cap, sharing and recording take a library of their own, so that without them no signal or I/O call passes through us.
file(GLOB sources CONFIGURE_DEPENDS *.cpp core/*.cpp)
file(GLOB cap_sources CONFIGURE_DEPENDS cap/*.cpp record/*.cpp)
tenure_add_preload(tenure_preload false ${sources})
tenure_add_preload(tenure_capped true ${sources} ${cap_sources})

# Tenure's own calls of `syscall`, such as those that wait for a lock, go past its wrapper.
target_link_options(tenure_capped PRIVATE LINKER:--wrap=syscall)

function(tenure_add_capped_part target)
  add_library(${target} OBJECT ${ARGN})
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(${target} PRIVATE preload_runtime)
  target_compile_options(${target} PRIVATE -fno-plt)
  set_target_properties(${target} PROPERTIES
    POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
  target_link_libraries(tenure_capped PRIVATE ${target})
endfunction()

file(GLOB_RECURSE paging_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/*.cpp)
list(FILTER paging_sources INCLUDE REGEX "/src/(${paging_layers})/")
tenure_add_capped_part(capped_paging ${paging_sources})
set_target_properties(capped_paging PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

# These calls can be cancelled, and libc's unwinder must not meet the cleanups of our C++ runtime.
file(GLOB call_sources CONFIGURE_DEPENDS cap/calls/*.cpp)
tenure_add_capped_part(capped_calls ${call_sources})
target_compile_options(capped_calls PRIVATE -fno-exceptions)
