#pragma once

#include <fmt/format.h>

#include <stdexcept>
#include <string>
#include <string_view>
#include <system_error>

namespace tenure::detail {

/// A std::system_error that reads like our other errors: the standard one ends with the cause.
class SystemError final : public std::system_error {
 public:
  /// "failure (cause); remedy", where `error` is an errno.
  SystemError(int error, std::string_view failure, std::string_view remedy)
      : SystemError(
            static_cast<std::errc>(error),
            fmt::format("{} ({}); {}", failure, std::generic_category().message(error), remedy)) {}
  SystemError(std::errc kind, const std::string& message)
      // NOLINTNEXTLINE(bugprone-throw-keyword-missing): it only holds the text
      : system_error(std::make_error_code(kind)), message_(message) {}

  [[nodiscard]] const char* what() const noexcept override { return message_.what(); }

 private:
  std::runtime_error message_;  // a string whose copy cannot throw
};

}  // namespace tenure::detail
