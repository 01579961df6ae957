#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>

namespace tenure::detail::journal {

/// Reads the Python frames of the calling thread, in an interpreter that this library was not built
/// for, and without the GIL. That is safe because a thread's frames hold still, and keep their code
/// alive, while it is inside a call.
class PythonStack {
 public:
  struct Frame {
    const std::byte* code;
    int offset;  ///< of the instruction, in bytes
  };

  /// `find` gives the address of one of the interpreter's symbols, or null. Nothing unless it is
  /// CPython 3.9 to 3.15, with a GIL.
  [[nodiscard]] static std::optional<PythonStack> of_interpreter(
      void* (*find)(const char*)) noexcept;

  [[nodiscard]] bool is_running() const noexcept { return is_initialized_() != 0; }

  /// Fills `frames` from the innermost on, and returns how many it has. Stacks with the same `hash`
  /// are the same, even if some code has been freed and other code has taken its address.
  [[nodiscard]] std::size_t walk(std::span<Frame> frames, std::uint64_t& hash) const noexcept;

  [[nodiscard]] std::string file_of(const Frame& frame) const;
  [[nodiscard]] std::string function_of(const Frame& frame) const;
  [[nodiscard]] std::uint32_t line_of(const Frame& frame) const noexcept;

 private:
  struct Layout;

  PythonStack() = default;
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
