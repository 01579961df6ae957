#include "cli/output_file.hpp"

#include <tenure/trace/trace_file.hpp>

#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <stdexcept>
#include <system_error>

namespace tenure::cli {

bool is_standard_output(const std::filesystem::path& path) {
  struct stat file {};
  struct stat output {};
  return ::stat(path.c_str(), &file) == 0 && ::fstat(STDOUT_FILENO, &output) == 0 &&
         file.st_dev == output.st_dev && file.st_ino == output.st_ino && !S_ISCHR(file.st_mode);
}

void require_writable(const std::filesystem::path& path, const std::filesystem::path& input) {
  const auto fail = [&](int cause) {
    throw std::invalid_argument(
        fmt::format("cannot write '{}' ({}); name a file in a writable directory", path.string(),
                    std::generic_category().message(cause)));
  };
  detail::require_writable_format(path);
  if (std::filesystem::is_directory(path)) fail(EISDIR);
  const bool exists = std::filesystem::exists(path);
  if (exists && ::access(path.c_str(), W_OK) != 0) fail(errno);
  if (exists && !std::filesystem::is_regular_file(path)) return;
  std::error_code no_such_file;
  const bool is_input = std::filesystem::equivalent(path, input, no_such_file);
  if (is_input || is_standard_output(path)) {
    throw std::invalid_argument(
        fmt::format("{} is also the {}, and would be replaced; give --output another file",
                    path.string(), is_input ? "input" : "standard output"));
  }
  const auto folder = std::filesystem::weakly_canonical(path).parent_path() / ".";
  if (::access(folder.c_str(), W_OK) != 0) fail(errno);
}

}  // namespace tenure::cli
