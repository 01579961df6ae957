#pragma once

#include <pthread.h>

#include <csignal>

namespace tenure::detail {

/// `pthread_create` for a thread that blocks all signals, so that the program's handlers never run
/// on it.
inline int start_thread_without_signals(pthread_t& thread, const pthread_attr_t* attributes,
                                        void* (*run)(void*), void* argument) noexcept {
  sigset_t all;
  sigset_t previous;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &previous);
  const int error = pthread_create(&thread, attributes, run, argument);
  pthread_sigmask(SIG_SETMASK, &previous, nullptr);
  return error;
}

}  // namespace tenure::detail
