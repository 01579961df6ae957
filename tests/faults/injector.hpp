#pragma once

// Fails the library's calls for memory, to the system and to the driver, one after the other.

#include <gtest/gtest.h>

#include <functional>
#include <initializer_list>
#include <new>
#include <string_view>
#include <system_error>

namespace tenure::test {

/// Calls fail only while one of these lives, so that a test's own checks are spared.
class Exposure {
 public:
  /// A failed driver keeps what it has, so only requests should be exposed to that.
  explicit Exposure(bool driver_may_fail = true) noexcept;
  Exposure(const Exposure&) = delete;
  Exposure& operator=(const Exposure&) = delete;
  ~Exposure();
};

/// Whether a call has been failed in this run of the scenario.
bool has_fault_struck() noexcept;

/// Returns whether `action` succeeded. It may fail only by a fault, and with a documented error.
template <class Action>
bool survives(Action action) {
  try {
    const Exposure exposure;
    action();
    return true;
  } catch (const std::bad_alloc& error) {
    EXPECT_TRUE(has_fault_struck()) << error.what();
  } catch (const std::system_error& error) {
    EXPECT_TRUE(has_fault_struck()) << error.what();
  }
  return false;
}

/// While one of these lives, the library's calls of this name wait, as on a stalled disk.
class Stall {
 public:
  explicit Stall(const char* call) noexcept;
  Stall(const Stall&) = delete;
  Stall& operator=(const Stall&) = delete;
  ~Stall();

  [[nodiscard]] static bool holds_a_call() noexcept;
};

enum class Leaks { AreChecked, AreQuarantined };

/// Runs the scenario twice for each exposed call that it makes: once with that call failing, and
/// once with all from there on. Each of `expected_calls` must have been among them.
void fail_each_call(const std::function<void()>& scenario,
                    std::initializer_list<std::string_view> expected_calls,
                    Leaks leaks = Leaks::AreChecked);

}  // namespace tenure::test
