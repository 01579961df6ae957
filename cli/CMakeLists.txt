tenure_require(CLI11 2.1 CLIUtils/CLI11 v2.4.2)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(tenure_command ${sources})
target_include_directories(tenure_command PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(tenure_command PRIVATE
  tenure::tenure CLI11::CLI11 nlohmann_json::nlohmann_json fmt::fmt-header-only)
target_compile_definitions(tenure_command PRIVATE TENURE_VERSION="${PROJECT_VERSION}")
# It spends its time in the library; optimising CLI11 would only slow the build.
target_compile_options(tenure_command PRIVATE -O0)
file(RELATIVE_PATH lib_from_bin ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(tenure_command PROPERTIES
  OUTPUT_NAME tenure INSTALL_RPATH "$ORIGIN/${lib_from_bin}")
install(TARGETS tenure_command)
