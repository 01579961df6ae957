#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <string_view>

#include "base/fork.hpp"

namespace tenure::detail {

/// The process's guarded blocks, live and lately freed, so that a fault near one can be explained.
/// Thread-safe.
class GuardLog {
 public:
  static GuardLog& the() { return process_wide<GuardLog>(); }

  /// Has a SIGSEGV explained before it goes to the handler that it has now. Call before any other
  /// member, and while holding no lock.
  void watch_for_faults() noexcept;

  /// `reserved` is the block with its guards.
  void add(std::span<std::byte> reserved, std::span<std::byte> block,
           std::string_view workspace_name);
  /// Keeps a freed block's addresses from being used again, and releases the oldest such.
  void quarantine(std::span<std::byte> reserved) noexcept;
  /// Forgets a block, and gives its addresses back.
  void release(std::span<std::byte> reserved) noexcept;

  /// If the address is a block's or its guards', says so on standard error. Safe in a signal
  /// handler.
  void explain(std::string_view access, const void* address) noexcept;

 private:
  struct Stack {
    static Stack here() noexcept;
    void print(std::string_view heading) const noexcept;

    std::array<void*, 24> frames{};
    int depth = 0;
  };

  struct Entry {
    std::span<std::byte> reserved;
    std::span<std::byte> block;
    std::string workspace_name;
    Stack made;
    Stack freed = {};
    bool is_freed = false;
    Entry* freed_next = nullptr;
  };

  void erase(std::span<std::byte> reserved) noexcept;

  ForkSafeLock lock_{LockRank::Leaf};  // guards the rest
  bool is_watching_ = false;
  std::map<std::uintptr_t, Entry, std::greater<>> entries_;
  Entry* oldest_freed_ = nullptr;
  Entry* newest_freed_ = nullptr;
  std::size_t freed_blocks_ = 0;
  std::size_t freed_bytes_ = 0;
};

}  // namespace tenure::detail
