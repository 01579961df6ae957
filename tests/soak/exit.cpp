// Exits in mid-cycle with live blocks, while other threads allocate and destructors use workspaces.

#include <tenure/tenure.hpp>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <thread>
#include <vector>

#include "support/require.hpp"

namespace {

using tenure::Array;
using tenure::DataType;
using tenure::Workspace;

void run_cycle(Workspace& workspace) {
  const tenure::Scope cycle = workspace.enter();
  REQUIRE(Array::zeros({100'000}, DataType::Int8).transpose().dup().at<std::int8_t>({9}) == 0);
}

[[noreturn]] void fail(const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  std::_Exit(1);
}

/// Made before any workspace, and so destroyed after them all.
struct Survivors {
  ~Survivors() try {
    for (const tenure::SavedArray& array : arrays) REQUIRE(array.fetch().at<int>({5}) == 42);
    Workspace late;
    run_cycle(late);
  } catch (const std::exception& error) {
    fail(error);
  }
  std::vector<tenure::SavedArray> arrays;
} survivors;

Workspace* never_destroyed = nullptr;

}  // namespace

int main() try {
  static Workspace plain;
  static Workspace paged("paged", {.ram_budget = 4 << 20, .directory = "/var/tmp"});
  for (Workspace* const workspace : {&plain, &paged, &paged, &paged}) {
    const tenure::Scope cycle = workspace->enter();
    const Array array = Array::empty({500'000}, DataType::Int32);
    array.at<int>({5}) = 42;
    survivors.arrays.emplace_back(array);
  }
  REQUIRE(paged.stats().paging.on_disk_bytes != 0);

  never_destroyed = new Workspace;
  static std::atomic<int> cycles = 0;
  for (int thread = 0; thread < 2; ++thread) {
    std::thread([] {
      for (;; ++cycles) run_cycle(*never_destroyed);
    }).detach();
  }
  while (cycles < 100) std::this_thread::yield();

  thread_local const Array of_this_thread = Array::zeros({8}, DataType::Int8);
  const tenure::Scope cycle = plain.enter();
  (void)plain.allocate(1000);
  std::exit(0);
} catch (const std::exception& error) {
  fail(error);
}
