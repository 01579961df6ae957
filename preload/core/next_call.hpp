#pragma once

// How this library takes the place of a function of libc's, and calls the one that it has replaced.

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <cstddef>

/// Marks a function that takes the place of libc's.
#define TENURE_INTERPOSE extern "C" [[gnu::visibility("default")]]

/// Starts the definition of a function that is exported under a name of libc's. It has another name
/// in C++, so that it need not agree with whatever libc's headers say of it.
// NOLINTNEXTLINE(bugprone-macro-parentheses): the arguments are a type and a list of parameters
#define TENURE_REPLACE(Result, name, parameters)                                        \
  extern "C" [[gnu::visibility("default")]] Result tenure_##name parameters asm(#name); \
  extern "C" Result tenure_##name parameters

namespace tenure::preload {

template <std::size_t Length>
struct CallName {
  consteval CallName(const char (&name)[Length]) { std::copy_n(name, Length, text.begin()); }

  std::array<char, Length> text{};
};

/// Null if there is none.
void* look_up_next(const char* name) noexcept;
/// The same for a function that is not libc's. Its library may have been opened for the caller
/// alone, where RTLD_NEXT does not look.
void* look_up_for(const void* caller, const char* name) noexcept;

[[nodiscard]] bool is_function_of_libc(const void* function) noexcept;

template <CallName Name>
class NextCall {
 public:
  static void* address() noexcept {
    (void)is_looked_up_at_start_;
    void* function = function_.load(std::memory_order_relaxed);
    if (function == nullptr) [[unlikely]] {  // another library's constructor can come first
      function = look_up_next(Name.text.data());
      function_.store(function, std::memory_order_relaxed);
    }
    return function;
  }

  /// If so, it is known to write nothing but what the system call does.
  static bool is_of_libc() noexcept { return is_of_libc_; }

 private:
  static inline constinit std::atomic<void*> function_ = nullptr;
  /// A signal handler must not be the first to ask.
  static inline const bool is_looked_up_at_start_ = address() != nullptr;
  static inline const bool is_of_libc_ = is_function_of_libc(address());
};

/// Calls the function that the program would have reached without us. All of them take integers
/// and pointers, and return one.
template <CallName Name, class Result = int, class... Arguments>
Result call_next(Arguments... arguments) {
  void* const function = NextCall<Name>::address();
  if (function == nullptr) return errno = ENOSYS, (Result)-1L;
  return reinterpret_cast<Result (*)(Arguments...)>(function)(arguments...);
}

}  // namespace tenure::preload
