#pragma once

// What the fuzzers share. Each defines `fuzz`, and is a program of its own.

#include <tenure/tenure.hpp>

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>

#include "support/require.hpp"

namespace tenure::test {

/// May throw only where a promise is broken.
void fuzz(std::string_view input);

/// Takes a value from the front of the input, with zeros for the bytes that are missing.
template <class Integer>
Integer take(std::string_view& input) {
  Integer value = 0;
  input.remove_prefix(input.copy(reinterpret_cast<char*>(&value), sizeof value));
  return value;
}

/// The path of a file in RAM with these contents, until the next call.
inline std::string as_file(std::string_view contents) {
  static const int file = memfd_create("input", MFD_CLOEXEC);
  REQUIRE(ftruncate(file, 0) == 0);
  REQUIRE(pwrite(file, contents.data(), contents.size(), 0) == std::ssize(contents));
  return "/proc/self/fd/" + std::to_string(file);
}

}  // namespace tenure::test

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's
extern "C" [[gnu::used]] inline int LLVMFuzzerTestOneInput(const std::uint8_t* data,
                                                           std::size_t size) {
  tenure::test::fuzz({reinterpret_cast<const char*>(data), size});
  return 0;
}
