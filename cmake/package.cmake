# What `cmake --install` lays down: the library, its headers, and files for CMake and pkg-config.
include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/tenure)
install(TARGETS tenure EXPORT tenure-targets)
# The headers that are left out serve only Tenure's own commands and Python package.
install(DIRECTORY include/tenure TYPE INCLUDE
  REGEX "/(duration|trace_file|driver_usage|framework|host_recording)\\.hpp$" EXCLUDE)
install(EXPORT tenure-targets NAMESPACE tenure:: DESTINATION ${package_dir})
write_basic_package_version_file(tenure-config-version.cmake COMPATIBILITY AnyNewerVersion)
set(users_link_zlib OFF)
if(ZLIB_FOUND AND NOT BUILD_SHARED_LIBS)
  set(users_link_zlib ON)
endif()
set(users_link_zstd OFF)
if(TARGET tenure::zstd AND NOT BUILD_SHARED_LIBS)
  set(users_link_zstd ON)
endif()
configure_file(cmake/tenure-config.cmake.in tenure-config.cmake @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/tenure-config.cmake ${PROJECT_BINARY_DIR}/tenure-config-version.cmake
  DESTINATION ${package_dir})

# Paths are relative to the .pc file, so that `cmake --install --prefix` and moving the tree work.
file(RELATIVE_PATH include_dir_from_pc
  ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
if(NOT BUILD_SHARED_LIBS)
  set(static_libs "-lstdc++ -lm -ldl -pthread")
endif()
if(users_link_zlib)
  string(APPEND static_libs " -lz")
endif()
if(users_link_zstd)
  string(APPEND static_libs " -lzstd")
endif()
configure_file(cmake/tenure.pc.in tenure.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/tenure.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
