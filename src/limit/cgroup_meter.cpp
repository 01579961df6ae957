#include "limit/cgroup_meter.hpp"

#include <algorithm>

#include "base/align.hpp"
#include "device/kernel_file.hpp"

namespace tenure::detail {

CgroupMeter::CgroupMeter(const MemoryCgroup::Tightest& cgroup)
    : is_version_1_(cgroup.is_version_1),
      first_limit_(cgroup.limit_bytes),
      usage_(cgroup.folder, is_version_1_ ? "/memory.usage_in_bytes" : "/memory.current"),
      stat_(cgroup.folder, "/memory.stat"),
      limit_(cgroup.folder, is_version_1_ ? "/memory.limit_in_bytes" : "/memory.max"),
      extra_(cgroup.folder, is_version_1_ ? "/memory.kmem.usage_in_bytes" : "/memory.high"),
      processes_path_(std::string(cgroup.folder).append("/cgroup.procs")) {}

std::size_t CgroupMeter::read_number(File& source, std::size_t otherwise) noexcept {
  source.file.parse(text_, [&](std::string_view text) {
    return otherwise = number_in(text, "", otherwise), true;
  });
  return otherwise;
}

/// The files are not of one moment. Reading the usage on both sides of the caches, and taking the
/// lower, keeps a cache that is filling or emptying from looking like growth.
std::size_t CgroupMeter::used_bytes() noexcept {
  const std::size_t before = read_number(usage_, 0);
  std::size_t caches = is_version_1_ ? read_number(extra_, 0) : 0;
  stat_.file.parse(text_, [&](std::string_view text) {
    return caches += MemoryCgroup::caches_in(text, is_version_1_), true;
  });
  const std::size_t usage = std::min(before, read_number(usage_, 0));
  return usage - std::min(usage, caches);
}

std::size_t CgroupMeter::limit_bytes() noexcept {
  if (!is_version_1_)
    return std::min({read_number(limit_, kMaxBytes), read_number(extra_, kMaxBytes), kMaxBytes});
  std::size_t limit = first_limit_;
  stat_.file.parse(text_, [&](std::string_view text) {
    return limit = number_in(text, "\nhierarchical_memory_limit ", limit), true;
  });
  return std::min({limit, read_number(limit_, limit), kMaxBytes});
}

bool CgroupMeter::has_process(const std::function<bool(pid_t)>& test) noexcept {
  std::string_view lines = read_kernel_file(processes_path_.c_str(), text_);
  for (std::size_t end = 0; (end = lines.find('\n')) != lines.npos; lines.remove_prefix(end + 1)) {
    if (test(static_cast<pid_t>(number_in(lines, "", 0)))) return true;
  }
  return false;
}

void CgroupMeter::keep_open() noexcept {
  for (File* const source : {&usage_, &stat_, &limit_, &extra_}) source->file.keep_open();
}

void CgroupMeter::forget_in_child() noexcept {
  for (File* const source : {&usage_, &stat_, &limit_, &extra_}) source->file.forget_in_child();
}

}  // namespace tenure::detail
