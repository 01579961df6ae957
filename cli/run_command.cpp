#include "cli/run_command.hpp"

#include "cli/executable.hpp"

#include <tenure/base/switch_variable.hpp>

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <stdexcept>
#include <string_view>
#include <system_error>

namespace tenure::cli {
namespace {

constexpr std::string_view kPreloadName = "libtenure_preload.so";
constexpr std::string_view kCappedName = "libtenure_capped.so";

std::filesystem::path installed_preload(std::string_view name) {
  const std::filesystem::path library =
      (std::filesystem::read_symlink("/proc/self/exe").parent_path() / TENURE_PRELOAD_FROM_BIN /
       name)
          .lexically_normal();
  if (access(library.c_str(), R_OK) != 0) {
    throw std::runtime_error(fmt::format(
        "cannot read {}: {}; install Tenure again, or link to its command instead of copying that",
        library.string(), std::strerror(errno)));
  }
  if (library.string().find_first_of(":;$") != std::string::npos) {
    throw std::runtime_error(
        fmt::format("the loader cannot preload {}, because of the ':', ';' or '$' in that path; "
                    "install Tenure in another folder",
                    library.string()));
  }
  return library;
}

void set_variable(const char* name, const std::string& value) {
  if (setenv(name, value.c_str(), 1) != 0) throw std::bad_alloc();
}

std::string_view variable(const char* name) {
  const char* const value = std::getenv(name);
  return value != nullptr ? value : "";
}

/// Ours goes first, so that the others are its next malloc. An outer `tenure run` has left a copy.
void add_to_preloads(const std::filesystem::path& library) {
  std::string preloads = library.string();
  // A blank separates the entries of LD_PRELOAD, but not those of the search path.
  if (preloads.find(' ') != std::string::npos) {
    const std::string_view others = variable("LD_LIBRARY_PATH");
    set_variable("LD_LIBRARY_PATH", fmt::format("{}{}{}", library.parent_path().string(),
                                                others.empty() ? "" : ":", others));
    preloads = library.filename();
  }
  for (std::string_view rest = variable("LD_PRELOAD"); !rest.empty();) {
    const std::string_view entry = rest.substr(0, rest.find_first_of(": "));
    rest.remove_prefix(std::min(entry.size() + 1, rest.size()));
    const bool is_ours = entry.ends_with(kPreloadName) || entry.ends_with(kCappedName);
    if (!entry.empty() && !is_ours) preloads += fmt::format(":{}", entry);
  }
  set_variable("LD_PRELOAD", preloads);
}

/// The library would begin a job too, but a static command does not load it, and Go's runtime does
/// not pass its variables on. Their children would then each be a job.
std::uint64_t new_job_number() {
  const auto time = std::chrono::system_clock::now().time_since_epoch().count();
  return static_cast<std::uint64_t>(time) << 22 | getpid();
}

/// So that a job does not run for hours before it turns out that nothing was recorded.
void start_new_recording(const std::string& path) {
  const std::filesystem::path folder = std::filesystem::absolute(path);
  std::error_code error;
  if (std::filesystem::create_directories(folder, error))
    std::filesystem::permissions(folder, std::filesystem::perms::owner_all, error);
  if (!error && access(folder.c_str(), W_OK | X_OK) != 0)
    error.assign(errno, std::generic_category());
  if (error) {
    throw std::invalid_argument(fmt::format(
        "run: cannot record to '{}' ({}); give --record a folder that can be written to", path,
        error.message()));
  }
  set_variable("TENURE_RECORD", folder);
  set_variable("TENURE_DETAIL_RECORDED_RUN",
               fmt::format("{}:{}:{}", new_job_number(), getpid(), folder.string()));
}

void note_not_served(const char* command, std::string_view reason) {
  fmt::print(stderr, "tenure: {} is not served, because {}; it runs as it would without Tenure\n",
             command, reason);
}

std::string remedy_for_command(std::string_view command, bool is_missing) {
  std::error_code unknown;
  if (!std::filesystem::is_regular_file(command, unknown) && is_missing)
    return "check its name and PATH, and pass each argument as a word of its own";
  if (command.ends_with(".py")) return fmt::format("write `tenure run -- python {}`", command);
  if (is_missing && command.find('/') == std::string_view::npos)
    return fmt::format("for the file in this folder, write ./{}", command);
  return "name a file that may be executed, or put its interpreter before it";
}

}  // namespace

ExitCode run_with_preload(const RunArguments& arguments) {
  if (arguments.memory) set_variable("TENURE_MEMORY", *arguments.memory);
  // An outer `tenure run` may have set a cap, which holds for all its children.
  const bool has_cap = !variable("TENURE_MEMORY").empty();
  if (arguments.directory) {
    if (!has_cap) {
      throw std::invalid_argument("run: --directory is where --memory pages to; give that too");
    }
    set_variable("TENURE_DIRECTORY", std::filesystem::absolute(*arguments.directory));
  }
  if (arguments.disk) {
    if (!has_cap)
      throw std::invalid_argument("run: --disk bounds what --memory pages; give that too");
    set_variable("TENURE_DISK", *arguments.disk);
  }
  if (arguments.shares) set_variable("TENURE_SHARE", "1");
  const bool shares = detail::is_switched_on(std::string(variable("TENURE_SHARE")).c_str());
  if (arguments.recording) start_new_recording(*arguments.recording);
  const bool records = !variable("TENURE_RECORD").empty();
  const std::filesystem::path library =
      installed_preload(has_cap || shares || records ? kCappedName : kPreloadName);
  const char* const command = arguments.command[0];
  const Loading loading = loading_of(command);
  if (loading == Loading::Static) note_not_served(command, "it is linked statically");
  if (loading == Loading::Privileged) note_not_served(command, "it is setuid or gains privileges");
  if (loading == Loading::Foreign) {
    note_not_served(command, "it is built for another C library or processor");
  } else {
    add_to_preloads(library);  // a static command's children can still be served
  }

  if (arguments.memory) {
    unsetenv("TENURE_DETAIL_CHECKED");
    set_variable("TENURE_DETAIL_CAPPED_JOB",
                 fmt::format("{}:{}", new_job_number(), *arguments.memory));
  }
  if (shares && variable("TENURE_DETAIL_SHARING_JOB").empty())
    set_variable("TENURE_DETAIL_SHARING_JOB", fmt::format("{}:", new_job_number()));
  if (has_cap || records) set_variable("TENURE_DETAIL_FIRST_PID", std::to_string(getpid()));
  if (arguments.keep_warm) set_variable("TENURE_KEEP_WARM", *arguments.keep_warm);
  set_variable("TENURE_SUMMARY_PID", std::to_string(getpid()));
  if (arguments.is_quiet) unsetenv("TENURE_SUMMARY_PID");
  if (has_cap) set_variable("TENURE_DETAIL_QUIET", arguments.is_quiet ? "1" : "");

  execvp(command, arguments.command);
  const int error = errno;
  const bool is_missing = error == ENOENT;
  fmt::print(stderr, "tenure: cannot run '{}': {}; {}\n", command, std::strerror(error),
             remedy_for_command(command, is_missing));
  return is_missing ? ExitCode::CommandNotFound : ExitCode::CommandNotExecutable;
}

}  // namespace tenure::cli
