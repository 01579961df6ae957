#pragma once

#include <stdexcept>
#include <string>

namespace tenure::test {

/// Of no type that the library throws, so that a test cannot mistake it for a refusal.
struct BrokenPromise : std::range_error {
  using range_error::range_error;
};

inline void require(bool holds, const char* condition, const char* file, int line) {
  if (!holds) throw BrokenPromise(file + (":" + std::to_string(line)) + ": " + condition);
}

}  // namespace tenure::test

/// An assertion for code that runs without GoogleTest.
#define REQUIRE(...) ::tenure::test::require((__VA_ARGS__), #__VA_ARGS__, __FILE__, __LINE__)
