file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/src/(${paging_layers})/")

# Tests of internals link these objects, because a shared library hides their symbols.
add_library(tenure_objects OBJECT ${sources})
target_include_directories(tenure_objects PUBLIC . ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(tenure_objects PUBLIC fmt::fmt-header-only Threads::Threads ${CMAKE_DL_LIBS})
target_link_libraries(tenure_objects PRIVATE tenure_csv tenure_rapidjson nlohmann_json::nlohmann_json
  $<IF:$<BOOL:${ZLIB_FOUND}>,ZLIB::ZLIB,tenure_zlib>
  $<IF:$<TARGET_EXISTS:tenure_zstd>,tenure_zstd,tenure::zstd>)
set_target_properties(tenure_objects PROPERTIES
  POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON
  UNITY_BUILD_MODE GROUP)
# Each unit compiles the standard headers and fmt again, so there are few.
foreach(layers "base|device|disk|workspace" "shape|array|layer|adapters" "trace|report" "plan" "journal|job")
  file(GLOB_RECURSE unit RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cpp)
  list(FILTER unit INCLUDE REGEX "^(${layers})/")
  string(MAKE_C_IDENTIFIER ${layers} name)
  set_source_files_properties(${unit} PROPERTIES UNITY_GROUP ${name})
endforeach()

# The reports' pages are compiled in, so that the library needs no data files. A page names each part
# that it takes, as @base_js@ for base.js.
file(GLOB parts CONFIGURE_DEPENDS */page/*.css */page/*.js)
foreach(part IN LISTS parts)
  cmake_path(GET part FILENAME name)
  string(MAKE_C_IDENTIFIER ${name} variable)
  file(READ ${part} ${variable})
endforeach()
foreach(layer report job)
  file(READ ${layer}/page/page.html page)
  string(CONFIGURE "${page}" page @ONLY)
  file(CONFIGURE OUTPUT ${layer}/page_template.inc CONTENT "R\"page(@page@)page\"" @ONLY)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${layer}/page/page.html ${parts})
endforeach()
target_include_directories(tenure_objects PRIVATE ${CMAKE_CURRENT_BINARY_DIR})

# Takes what add_library does.
function(tenure_add_runtime target)
  add_library(${target} ${ARGN} $<TARGET_OBJECTS:tenure_objects>)
  target_compile_features(${target} PUBLIC cxx_std_20)
  target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
    $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  target_link_libraries(${target} PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
  if(TARGET tenure_zlib)
    target_sources(${target} PRIVATE $<TARGET_OBJECTS:tenure_zlib>)
  else()
    target_link_libraries(${target} PRIVATE ZLIB::ZLIB)
  endif()
  if(TARGET tenure_zstd)
    target_sources(${target} PRIVATE $<TARGET_OBJECTS:tenure_zstd>)
  else()
    target_link_libraries(${target} PRIVATE tenure::zstd)
  endif()
  # Blocks may be freed during exit, and the fork handlers stay registered: never unload.
  target_link_options(${target} PRIVATE LINKER:-z,nodelete
    LINKER:--version-script=${PROJECT_SOURCE_DIR}/src/exports.map)
endfunction()

tenure_add_runtime(tenure)
add_library(tenure::tenure ALIAS tenure)
# Structures may grow from one minor version to the next.
set_target_properties(tenure PROPERTIES VERSION ${PROJECT_VERSION}
  SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
