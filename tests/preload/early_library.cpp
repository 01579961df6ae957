// A library whose fork handlers are registered before the preloaded library is initialised.

#include "early_library.hpp"

#include <pthread.h>

#include <cstdlib>
#include <cstring>
#include <mutex>
#include <utility>

namespace {

std::mutex early_lock;
void* early_block = nullptr;

void allocate_large() {
  void* const block = std::malloc(300'000);
  void* const grown = std::realloc(block, 3'000'000);
  std::free(grown != nullptr ? grown : block);
}

void before_fork() {
  early_lock.lock();
  allocate_large();
}

void after_fork() {
  allocate_large();
  early_lock.unlock();
}

[[gnu::constructor]] void initialise() {
  early_block = std::memset(std::malloc(500'000), 7, 500'000);
  pthread_atfork(before_fork, after_fork, after_fork);
}

}  // namespace

void allocate_under_early_lock() {
  const std::lock_guard guard(early_lock);
  allocate_large();
}

void* take_early_block() { return std::exchange(early_block, nullptr); }
