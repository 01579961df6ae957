#pragma once

#include <unistd.h>

#include <array>
#include <cstddef>
#include <functional>
#include <string>
#include <string_view>

#include "device/memory_cgroup.hpp"
#include "os/kept_file.hpp"

namespace tenure::detail {

/// Reads one cgroup's figures often, through files that stay open. One thread at a time, with all
/// signals blocked.
class CgroupMeter {
 public:
  explicit CgroupMeter(const MemoryCgroup::Tightest& cgroup);
  CgroupMeter(const CgroupMeter&) = delete;
  CgroupMeter& operator=(const CgroupMeter&) = delete;
  ~CgroupMeter() { forget_in_child(); }

  [[nodiscard]] bool shows_usage() const noexcept { return access(usage_.path.c_str(), R_OK) == 0; }
  /// What the kernel cannot take back: all but its caches of pages and of names.
  [[nodiscard]] std::size_t used_bytes() noexcept;
  /// It can change while the container runs.
  [[nodiscard]] std::size_t limit_bytes() noexcept;
  /// Whether a process of the cgroup itself passes the test. It sees up to about a thousand.
  [[nodiscard]] bool has_process(const std::function<bool(pid_t)>& test) noexcept;

  void keep_open() noexcept;
  void forget_in_child() noexcept;

 private:
  struct File {
    File(std::string_view folder, std::string_view name) : path(std::string(folder).append(name)) {}

    std::string path;
    KeptFile file{path.c_str()};
  };

  [[nodiscard]] std::size_t read_number(File& source, std::size_t otherwise) noexcept;

  bool is_version_1_;
  std::size_t first_limit_;
  File usage_;
  File stat_;
  File limit_;
  File extra_;  // the kernel's own memory in version 1, and the softer limit in version 2
  std::string processes_path_;
  std::array<char, 8192> text_{};
};

}  // namespace tenure::detail
