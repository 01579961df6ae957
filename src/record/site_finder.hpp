#pragma once

#include <array>
#include <cstdint>
#include <mutex>
#include <optional>

#include "base/fork.hpp"
#include "device/mapped_allocator.hpp"
#include "record/native_stack.hpp"
#include "record/python_stack.hpp"
#include "record/stack_table.hpp"

namespace tenure::detail::journal {

/// Finds the site of what the calling thread is allocating: by its Python stack if it has one, and
/// otherwise by its native stack. Call it with the recorder's lock. It throws std::bad_alloc.
class SiteFinder {
 public:
  SiteFinder(JournalFile& file, std::optional<PythonStack> python)
      : table_(file), python_(python) {}

  /// It lets go of the lock while it unwinds.
  [[nodiscard]] Id find(Kind kind, const void* caller, std::unique_lock<Mutex>& guard);

  /// The calling thread is about to wait for native code. The stacks of threads that run no Python
  /// are put below its own from now on, since they are most likely working for it.
  void note_native_call();
  void forget_native_call() noexcept { waiting_node_ = 0; }

 private:
  struct Known {
    std::uint64_t hash = 0;
    Id id = 0;
  };

  template <class Make>
  [[nodiscard]] Id cached(std::uint64_t hash, Make make);
  [[nodiscard]] std::span<const PythonStack::Frame> walk_python(std::uint64_t& hash) noexcept;
  [[nodiscard]] const NativeStack& walk_native(const void* caller, std::unique_lock<Mutex>& guard);

  StackTable table_;
  std::optional<PythonStack> python_;
  Id waiting_node_ = 0;
  std::array<PythonStack::Frame, 160> frames_{};
  MappedVector<Known> known_ = MappedVector<Known>(8192);
  MappedVector<NativeStack> native_stacks_;
};

}  // namespace tenure::detail::journal
