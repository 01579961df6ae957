#pragma once

#include <tenure/tenure.hpp>

#include <gtest/gtest.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstring>
#include <limits>
#include <numeric>
#include <thread>
#include <vector>

namespace tenure::test {

inline constexpr std::size_t kKiB = 1024;
inline constexpr std::size_t kMiB = 1024 * kKiB;
inline constexpr std::size_t kGiB = 1024 * kMiB;

/// What this many bytes keep resident, if they start on a page of the kernel's.
inline std::size_t in_whole_pages(std::size_t bytes) {
  const auto page_bytes = static_cast<std::size_t>(getpagesize());
  return (bytes + page_bytes - 1) / page_bytes * page_bytes;
}

/// For `keep_warm`, in tests whose figures must not depend on the clock.
inline constexpr std::chrono::duration<double> kForEver{std::numeric_limits<double>::infinity()};

/// Waits for another thread, without telling the workspace. False after twenty seconds.
template <class Condition>
bool eventually(Condition condition) {
  for (int i = 0; i < 20'000; ++i) {
    if (condition()) return true;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return false;
}

/// A bump configuration with ND4J's alignment, so that its figures are ND4J's.
inline WorkspaceConfiguration bump(BumpOptions options = {}) {
  return {.placement = options, .alignment = 16};
}

/// A buffer of exactly this size, for good.
inline BumpOptions fixed(std::size_t bytes, SpillPolicy spill = SpillPolicy::External) {
  return {.initial_bytes = bytes,
          .allocation = AllocationPolicy::Strict,
          .spill = spill,
          .learning = LearningPolicy::Never};
}

inline BumpOptions ring(std::size_t bytes, SpillPolicy spill = SpillPolicy::External) {
  BumpOptions options = fixed(bytes, spill);
  options.reset = ResetPolicy::EndOfBuffer;
  return options;
}

inline WorkspaceConfiguration mapped(WorkspaceConfiguration configuration,
                                     const std::filesystem::path& file = {}) {
  configuration.location = LocationPolicy::Mmap;
  configuration.file = file;
  return configuration;
}

/// Enters, allocates a block, frees it and leaves.
inline void run_cycle(Workspace& workspace, std::size_t bytes) {
  const Scope cycle = workspace.enter();
  workspace.deallocate(workspace.allocate(bytes));
}

inline void* allocate_filled(Workspace& workspace, std::size_t bytes, int byte) {
  return std::memset(workspace.allocate(bytes), byte, bytes);
}

/// Writes a byte in each page. A workspace keeps pages warm only for blocks that are used.
inline void* allocate_touched(Workspace& workspace, std::size_t bytes) {
  auto* const block = static_cast<char*>(workspace.allocate(bytes));
  for (std::size_t at = 0; at < bytes; at += 4 * kKiB) block[at] = 1;
  return block;
}

inline void run_touching_cycle(Workspace& workspace, std::size_t bytes) {
  const Scope cycle = workspace.enter();
  deallocate(allocate_touched(workspace, bytes));
}

inline bool is_filled(const void* block, std::size_t bytes, int byte) {
  const auto* const first = static_cast<const unsigned char*>(block);
  return *first == static_cast<unsigned char>(byte) &&
         std::memcmp(first, first + 1, bytes - 1) == 0;
}

inline constexpr std::size_t kFragmentingFloor = 44 * kMiB;

/// Three requests that best fit spreads over nearly twice their floor.
inline void run_fragmenting_cycle(Workspace& workspace) {
  const Scope cycle = workspace.enter();
  void* const hole = allocate_filled(workspace, 40 * kMiB, 1);
  void* const pin = allocate_filled(workspace, 2 * kMiB, 2);
  deallocate(hole);
  deallocate(allocate_filled(workspace, 42 * kMiB, 3));
  EXPECT_TRUE(is_filled(pin, 2 * kMiB, 2));
  deallocate(pin);
}

/// Doubles that count from 1, in the current workspace.
inline Array counting(Dims shape, char order = 'c', CallSite site = CallSite::here()) {
  Array array = Array::empty(shape, DataType::Float64, order, site);
  std::iota(array.data<double>(), array.data<double>() + array.size(), 1.0);
  return array;
}

/// The elements as doubles, last axis fastest.
inline std::vector<double> values(const Array& array) {
  const Scope outside = scope_out();
  const Array packed = array.cast(DataType::Float64).dup('c');
  return {packed.data<double>(), packed.data<double>() + packed.size()};
}

}  // namespace tenure::test

/// Evaluates an expression while a scope is open: WITHIN(workspace.enter(), counting({5}))
#define WITHIN(scope, ...)                    \
  [&] {                                       \
    const ::tenure::Scope open_scope = scope; \
    return __VA_ARGS__;                       \
  }()
