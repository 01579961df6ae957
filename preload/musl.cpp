// A program that is built for musl inherits LD_PRELOAD too, and could not start with this library.
// musl's loader takes whatever defines the two names below for a second C library, and leaves it
// out. Under glibc they behave as glibc's own.

#include "preload/core/next_call.hpp"

// NOLINTBEGIN(readability-identifier-naming): the names are glibc's
extern "C" {
[[gnu::visibility("default")]] extern char _IO_2_1_stdin_;
[[gnu::visibility("default")]] void* tenure_stdin asm("stdin") = &_IO_2_1_stdin_;
}

TENURE_INTERPOSE int __libc_start_main(void* main, int count, char** arguments, void* start,
                                       void* finish, void* finish_loader, void* stack_end) {
  void* const original = tenure::preload::look_up_next("__libc_start_main");
  return reinterpret_cast<decltype(&__libc_start_main)>(original)(main, count, arguments, start,
                                                                  finish, finish_loader, stack_end);
}
// NOLINTEND(readability-identifier-naming)
