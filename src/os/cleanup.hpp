#pragma once

#include <pthread.h>

// glibc's oldest form of cleanup, which needs no unwinder, and which `longjmp` runs too.
// NOLINTBEGIN(readability-identifier-naming): the names are glibc's
extern "C" {
void _pthread_cleanup_push(_pthread_cleanup_buffer* buffer, void (*cleanup)(void*), void* argument);
void _pthread_cleanup_pop(_pthread_cleanup_buffer* buffer, int runs_cleanup);
}
// NOLINTEND(readability-identifier-naming)
