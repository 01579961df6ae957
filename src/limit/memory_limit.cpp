#include "limit/memory_limit.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <string>

#include "base/align.hpp"
#include "device/kernel_file.hpp"
#include "limit/cushion.hpp"
#include "limit/tuning.hpp"

namespace tenure::detail {
namespace {

std::ptrdiff_t difference(std::size_t one, std::size_t other) noexcept {
  return static_cast<std::ptrdiff_t>(one - other);
}

std::size_t moved_by(std::size_t bytes, std::ptrdiff_t change) noexcept {
  return static_cast<std::size_t>(std::max<std::ptrdiff_t>(difference(bytes, 0) + change, 0));
}

/// Whether a process is an ancestor, and as small as a shell or an init, which only wait.
bool is_launcher(pid_t process) noexcept {
  constexpr std::size_t kMostKibibytes = 4 << 10;
  std::array<char, 32> path{};
  std::array<char, 4096> text{};
  for (pid_t ancestor = getppid(); ancestor != 0;) {
    std::snprintf(path.data(), path.size(), "/proc/%d/status", ancestor);
    const std::string_view status = read_kernel_file(path.data(), text);
    if (ancestor == process) return number_in(status, "\nRssAnon:", SIZE_MAX) <= kMostKibibytes;
    ancestor = static_cast<pid_t>(number_in(status, "\nPPid:", 0));
  }
  return false;
}

SharedSegment::Key key_of_folder(std::string_view path) {
  struct stat status {};
  stat(std::string(path).c_str(), &status);
  return {status.st_dev, status.st_ino};
}

}  // namespace

MemoryLimit::MemoryLimit(const Settings& settings)
    : bytes_(settings.bytes), disk_bytes_(settings.disk_bytes) {
  if (settings.is_unlimited) {
    bytes_ = SIZE_MAX;
    ledger_.emplace(SharedSegment::Key{UINT64_MAX, settings.job});
    return;
  }
  const MemoryCgroup cgroup(settings.root);
  const std::optional<MemoryCgroup::Tightest> tightest = cgroup.tightest();
  if (tightest && (bytes_ == 0 || bytes_ >= Cushion::mark_under(tightest->limit_bytes))) {
    bytes_ = tightest->limit_bytes;
    is_of_container_ = true;
    if (!cgroup_.emplace(*tightest).shows_usage()) cgroup_.reset();
    ledger_.emplace(key_of_folder(tightest->folder));
  } else if (bytes_ != 0) {
    ledger_.emplace(SharedSegment::Key{UINT64_MAX, settings.job});
  }
}

std::size_t MemoryLimit::ceiling() const noexcept {
  return is_of_container() ? bytes_.load() : bytes_ + limit_tuning::kTolerance.of(bytes_);
}

MemoryLimit::MemoryStatus MemoryLimit::measure(const ProcessStatus& status,
                                               const Corrections& corrections,
                                               Seconds now) noexcept {
  const std::size_t files = cgroup_ ? 0 : less(status.file_bytes, corrections.data_bytes);
  const std::size_t libraries = std::min(files, corrections.library_bytes);
  const JobLedger::Figures own{
      .private_bytes =
          less(status.anonymous_bytes, corrections.inherited_bytes) + files - libraries,
      .library_bytes = libraries,
      .shared_bytes = less(status.shared_bytes, copies_mapped_),
      .pageable_bytes = less(status.anonymous_bytes + files, corrections.immovable_bytes),
      .copy_bytes = copies_charged_,
      .inherited_copy_bytes = copies_inherited_};
  ledger_->report(own, now);
  MemoryStatus memory{.pageable = own.pageable_bytes, .others = ledger_->others(now)};
  const JobLedger::Figures& others = memory.others.figures;
  if (cgroup_) {
    if (now - limit_read_at_ > limit_tuning::kLongestPoll)
      bytes_ = cgroup_->limit_bytes(), limit_read_at_ = now;
    memory.used = cgroup_->used_bytes();
  } else {
    memory.used = own.private_bytes + others.private_bytes +
                  std::max(own.library_bytes, others.library_bytes) +
                  std::max(own.shared_bytes, others.shared_bytes) +
                  std::max({own.copy_bytes + others.copy_bytes, own.inherited_copy_bytes,
                            others.inherited_copy_bytes});
  }
  memory.ceiling = ceiling();
  used_beside_private_ =
      difference(memory.used, status.anonymous_bytes + (cgroup_ ? 0 : others.private_bytes));
  pageable_beside_anonymous_ = difference(own.pageable_bytes, status.anonymous_bytes);
  return memory;
}

MemoryLimit::MemoryStatus MemoryLimit::estimate(const ProcessStatus& status,
                                                Seconds now) const noexcept {
  const JobLedger::Others others = ledger_->others(now);
  const std::size_t known = status.anonymous_bytes + (cgroup_ ? 0 : others.figures.private_bytes);
  return {.ceiling = ceiling(),
          .used = moved_by(known, used_beside_private_),
          .pageable = moved_by(status.anonymous_bytes, pageable_beside_anonymous_),
          .others = others};
}

bool MemoryLimit::has_neighbours() noexcept {
  return cgroup_ && cgroup_->has_process([this](pid_t process) {
    return !ledger_->has_member(process) && !is_launcher(process);
  });
}

void MemoryLimit::open_files() noexcept {
  if (cgroup_) cgroup_->keep_open();
}

void MemoryLimit::start_child() noexcept {
  if (cgroup_) cgroup_->forget_in_child();
  const std::size_t all_copies =
      ledger_->others({}).figures.copy_bytes + copies_charged_.exchange(0);
  copies_inherited_ =
      std::min(copies_mapped_.load(), std::max(all_copies, copies_inherited_.load()));
  ledger_->join();
}

bool MemoryLimit::allows(std::size_t stored_bytes, std::size_t more_bytes) noexcept {
  if (ledger_->report_stored(stored_bytes + more_bytes) <= disk_bytes_) return true;
  ledger_->report_stored(stored_bytes);
  return false;
}

}  // namespace tenure::detail
