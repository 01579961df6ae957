#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>

namespace tenure::detail::journal {

/// Reads the Python frames of the calling thread, in an interpreter that this library need not be
/// built for. It does not take the GIL, which could deadlock inside an allocator. That is safe
/// because a thread's frames hold still, and keep their code alive, while it is inside a call.
class PythonStack {
 public:
  struct Frame {
    const std::byte* code;
    int offset;  ///< of the instruction, in bytes
  };

  /// `find` gives the address of one of the interpreter's symbols, or null. Nothing unless it is
  /// a final release of CPython 3.9 to 3.15.
  [[nodiscard]] static std::optional<PythonStack> of_interpreter(
      void* (*find)(const char*)) noexcept;

  [[nodiscard]] bool is_running() const noexcept { return is_initialized_() != 0; }

  [[nodiscard]] bool is_free_threaded() const noexcept;

  /// Calls `visit(frame)` from the innermost on, for as long as that returns true.
  template <class Visit>
  void for_each_frame(Visit visit) const {
    for (const std::byte* frame = innermost(); frame != nullptr; frame = caller_of(frame)) {
      if (const std::optional<Frame> found = frame_at(frame); found && !visit(*found)) return;
    }
  }

  /// Fills `frames` from the innermost on, and returns how many it has. Stacks with the same `hash`
  /// are the same, even if some code has been freed and other code has taken its address.
  [[nodiscard]] std::size_t walk(std::span<Frame> frames, std::uint64_t& hash) const noexcept;

  [[nodiscard]] std::string file_of(const Frame& frame) const;
  [[nodiscard]] std::string function_of(const Frame& frame) const;
  [[nodiscard]] std::uint32_t line_of(const Frame& frame) const noexcept;

 private:
  struct Layout;

  PythonStack() = default;
  [[nodiscard]] const std::byte* innermost() const noexcept;
  [[nodiscard]] const std::byte* caller_of(const std::byte* frame) const noexcept;
  [[nodiscard]] const std::byte* instructions_of(const std::byte* frame,
                                                 const std::byte* code) const noexcept;
  [[nodiscard]] std::optional<Frame> frame_at(const std::byte* frame) const noexcept;
  [[nodiscard]] std::string text_of(const std::byte* string) const;

  const Layout* layout_ = nullptr;
  int (*is_initialized_)() = nullptr;
  const std::byte* (*thread_state_)() = nullptr;
  int (*line_at_)(const std::byte* code, int offset) = nullptr;
  const void* code_type_ = nullptr;
  const void* string_type_ = nullptr;
};

/// For the hashes of stacks.
constexpr std::uint64_t mixed(std::uint64_t hash, std::uint64_t word) noexcept {
  hash = (hash ^ word) * 0x9e37'79b9'7f4a'7c15;
  return hash ^ hash >> 32;
}

}  // namespace tenure::detail::journal
