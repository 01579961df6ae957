# The library itself leaves these sources out, since only a preloaded one can use them.
file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/swap/*.cpp)
add_library(swap_objects OBJECT ${sources} disk_faults.cpp)
target_include_directories(swap_objects PRIVATE ..)
target_link_libraries(swap_objects PUBLIC tenure_objects)
target_link_options(swap_objects INTERFACE LINKER:--wrap=pread,--wrap=pwrite,--wrap=fallocate)

tenure_add_tests(swap_tests FOLDERS . LINK swap_objects tenure_objects)
