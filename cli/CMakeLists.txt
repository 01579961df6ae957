tenure_require(CLI11 2.1 CLIUtils/CLI11 v2.4.2)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(tenure_command ${sources})
target_include_directories(tenure_command PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(tenure_command PRIVATE
  tenure::tenure CLI11::CLI11 nlohmann_json::nlohmann_json fmt::fmt-header-only)
target_compile_definitions(tenure_command PRIVATE TENURE_VERSION="${PROJECT_VERSION}"
  TENURE_PRELOAD_FROM_BIN="${preload_from_bin}")
# It spends its time in the library, and optimising CLI11 fully would only slow the build. Without
# any optimisation, the linker would give the library our slow copies of the standard templates.
target_compile_options(tenure_command PRIVATE -O1)
if(NOT BUILD_SHARED_LIBS)  # loading these would be a third of what `tenure run` adds to a start
  target_link_options(tenure_command PRIVATE -static-libstdc++ -static-libgcc)
endif()
file(RELATIVE_PATH lib_from_bin ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(tenure_command PROPERTIES
  OUTPUT_NAME tenure INSTALL_RPATH "$ORIGIN/${lib_from_bin}")
if(NOT CMAKE_RUNTIME_OUTPUT_DIRECTORY)
  set_target_properties(tenure_command PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
endif()
install(TARGETS tenure_command)
