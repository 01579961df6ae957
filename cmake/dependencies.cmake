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

# RapidJSON reads profiles as a stream, which nlohmann/json, the writer, does several times slower.
# It is headers alone, so the command loads no further library. Its last tag is far behind its fixes.
find_path(TENURE_RAPIDJSON_INCLUDE_DIR rapidjson/reader.h)
add_library(tenure_rapidjson INTERFACE IMPORTED)
if(TENURE_RAPIDJSON_INCLUDE_DIR)
  target_include_directories(tenure_rapidjson INTERFACE ${TENURE_RAPIDJSON_INCLUDE_DIR})
else()
  message(STATUS "RapidJSON is not installed; fetching it")
  FetchContent_Declare(rapidjson GIT_REPOSITORY https://github.com/Tencent/rapidjson.git
    GIT_TAG 24b5e7a8b27f42fa16b96fc70aade9106cf7102f GIT_SUBMODULES "" SOURCE_SUBDIR no-project)
  FetchContent_MakeAvailable(rapidjson)
  target_include_directories(tenure_rapidjson INTERFACE ${rapidjson_SOURCE_DIR}/include)
endif()

# The builds of zlib and zstd would install themselves, so a fetched one is compiled into ours.
function(tenure_add_fetched_codec target include_dir)
  set_source_files_properties(${ARGN} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
  add_library(${target} OBJECT ${ARGN})
  target_include_directories(${target} SYSTEM PUBLIC ${include_dir})
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden)
endfunction()

find_package(ZLIB QUIET)
if(NOT ZLIB_FOUND)
  message(STATUS "zlib is not installed; fetching it")
  FetchContent_Declare(zlib GIT_REPOSITORY https://github.com/madler/zlib.git GIT_TAG v1.3.1
    GIT_SHALLOW ON SOURCE_SUBDIR no-project)
  FetchContent_MakeAvailable(zlib)
  set(zlib_sources adler32.c crc32.c deflate.c inffast.c inflate.c inftrees.c trees.c zutil.c)
  list(TRANSFORM zlib_sources PREPEND ${zlib_SOURCE_DIR}/)
  tenure_add_fetched_codec(tenure_zlib ${zlib_SOURCE_DIR} ${zlib_sources})
  target_compile_definitions(tenure_zlib PUBLIC Z_PREFIX)  # a program may link another zlib too
endif()

# Many systems ship zstd without a CMake package.
find_path(TENURE_ZSTD_INCLUDE_DIR zstd.h)
find_library(TENURE_ZSTD_LIBRARY zstd)
if(TENURE_ZSTD_INCLUDE_DIR AND TENURE_ZSTD_LIBRARY)
  add_library(tenure::zstd UNKNOWN IMPORTED)
  set_target_properties(tenure::zstd PROPERTIES IMPORTED_LOCATION ${TENURE_ZSTD_LIBRARY}
    INTERFACE_INCLUDE_DIRECTORIES ${TENURE_ZSTD_INCLUDE_DIR})
else()
  message(STATUS "zstd is not installed; fetching it")
  FetchContent_Declare(zstd GIT_REPOSITORY https://github.com/facebook/zstd.git GIT_TAG v1.5.7
    GIT_SHALLOW ON SOURCE_SUBDIR no-project)
  FetchContent_MakeAvailable(zstd)
  set(zstd_lib ${zstd_SOURCE_DIR}/lib)
  file(GLOB zstd_sources ${zstd_lib}/common/*.c ${zstd_lib}/compress/*.c ${zstd_lib}/decompress/*.c)
  tenure_add_fetched_codec(tenure_zstd ${zstd_lib} ${zstd_sources})
  target_compile_definitions(tenure_zstd PRIVATE ZSTD_DISABLE_ASM)
endif()
