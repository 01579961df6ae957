#pragma once

// Sleeping on a word of memory. Unlike a condition variable, that is still sound after a `fork`.

#include <atomic>
#include <chrono>
#include <cstdint>
#include <optional>

namespace tenure::detail {

using FutexWord = std::atomic<std::uint32_t>;

/// Whether other processes use the word too.
enum class FutexScope { Process, Machine };

/// Sleeps until the word is woken or the timeout has passed, unless the word no longer holds
/// `expected`. It may also return early for no reason.
void futex_wait(const FutexWord& word, std::uint32_t expected,
                std::optional<std::chrono::duration<double>> timeout = {},
                FutexScope scope = FutexScope::Process) noexcept;

/// Neither reads the word, so another thread may have destroyed it by now.
void futex_wake_one(const FutexWord& word) noexcept;
void futex_wake_all(const FutexWord& word, FutexScope scope = FutexScope::Process) noexcept;

}  // namespace tenure::detail
