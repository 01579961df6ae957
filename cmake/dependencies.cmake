include(FetchContent)

# Takes the system's copy of a package, or else builds the pinned tag from GitHub.
macro(tenure_require package minimum_version repository tag)
  find_package(${package} ${minimum_version} QUIET)
  if(NOT ${package}_FOUND)
    message(STATUS "${package} is not installed; fetching ${repository} ${tag}")
    FetchContent_Declare(${package}
      GIT_REPOSITORY https://github.com/${repository}.git GIT_TAG ${tag} GIT_SHALLOW ON)
    FetchContent_MakeAvailable(${package})
  endif()
endmacro()

find_package(Threads REQUIRED)
set(FMT_INSTALL OFF)
tenure_require(fmt 8 fmtlib/fmt 10.2.1)
tenure_require(nlohmann_json 3.9 nlohmann/json v3.11.3)

# fast-cpp-csv-parser is one header, with no CMake package and no tags.
find_path(TENURE_CSV_INCLUDE_DIR libfccp/csv.h)
add_library(tenure_csv INTERFACE IMPORTED)
if(TENURE_CSV_INCLUDE_DIR)
  target_include_directories(tenure_csv INTERFACE ${TENURE_CSV_INCLUDE_DIR}/libfccp)
else()
  message(STATUS "fast-cpp-csv-parser is not installed; fetching it")
  FetchContent_Declare(fccp GIT_REPOSITORY https://github.com/ben-strasser/fast-cpp-csv-parser.git
    GIT_TAG 5a417973b4cea674a5e4a3b88a23098a2ab75479)
  FetchContent_MakeAvailable(fccp)
  target_include_directories(tenure_csv INTERFACE ${fccp_SOURCE_DIR})
endif()

# zlib's own build would install itself, so where it is missing, its reader is compiled into ours.
find_package(ZLIB QUIET)
if(NOT ZLIB_FOUND)
  message(STATUS "zlib is not installed; fetching it")
  FetchContent_Declare(zlib GIT_REPOSITORY https://github.com/madler/zlib.git GIT_TAG v1.3.1
    GIT_SHALLOW ON SOURCE_SUBDIR no-project)
  FetchContent_MakeAvailable(zlib)
  set(zlib_sources adler32.c crc32.c inffast.c inflate.c inftrees.c zutil.c)
  list(TRANSFORM zlib_sources PREPEND ${zlib_SOURCE_DIR}/)
  set_source_files_properties(${zlib_sources} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
  add_library(tenure_zlib OBJECT ${zlib_sources})
  target_include_directories(tenure_zlib SYSTEM PUBLIC ${zlib_SOURCE_DIR})
  target_compile_definitions(tenure_zlib PUBLIC Z_PREFIX)  # a program may link another zlib too
  set_target_properties(tenure_zlib PROPERTIES POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden)
endif()
