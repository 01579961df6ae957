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

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(tenure_preload MODULE ${sources})
target_include_directories(tenure_preload PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(tenure_preload PRIVATE preload_runtime)
target_compile_options(tenure_preload PRIVATE -fno-plt)
# It has a hidden C++ runtime of its own, so that it neither needs the host's nor shadows it.
target_link_options(tenure_preload PRIVATE -static-libstdc++ -static-libgcc
  LINKER:--exclude-libs,ALL,--gc-sections,--as-needed,-z,now,-z,nodelete,-z,defs
  LINKER:-Bsymbolic-functions  # a program's own malloc may not be ready when this library starts
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)

# The build tree has it where an installed command would look.
get_target_property(command_dir tenure_command RUNTIME_OUTPUT_DIRECTORY)
set_target_properties(tenure_preload PROPERTIES
  CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON
  LIBRARY_OUTPUT_DIRECTORY ${command_dir}/${preload_from_bin}
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
add_dependencies(tenure_command tenure_preload)
install(TARGETS tenure_preload LIBRARY DESTINATION ${preload_install_dir})
