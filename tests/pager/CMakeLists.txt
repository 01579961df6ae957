# The library itself leaves these sources out, since only a preloaded one can use them.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/*.cpp)
list(FILTER sources INCLUDE REGEX "/src/(${paging_layers})/")
add_library(paging_objects OBJECT ${sources} disk_faults.cpp)
target_include_directories(paging_objects PRIVATE ..)
target_link_libraries(paging_objects PUBLIC tenure_objects)
target_link_options(paging_objects INTERFACE LINKER:--wrap=pread,--wrap=pwrite)

tenure_add_tests(paging_tests FOLDERS . ../remap ../share ../limit ../record LINK paging_objects tenure_objects)
