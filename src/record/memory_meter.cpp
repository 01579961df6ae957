#include "record/memory_meter.hpp"

#include <algorithm>
#include <utility>

#include "base/align.hpp"
#include "base/clock.hpp"
#include "device/kernel_file.hpp"
#include "device/machine.hpp"
#include "device/memory_cgroup.hpp"

namespace tenure::detail::journal {

std::uint64_t count_kills_of_machine() noexcept {
  std::array<char, 6144> text{};
  return number_in(read_kernel_file("/proc/vmstat", text), "\noom_kill ", 0);
}

MemoryMeter::MemoryMeter(bool is_forked) noexcept : is_forked_(is_forked) {
  const MemoryCgroup cgroup("");
  if (const auto tightest = cgroup.tightest();
      tightest && !cgroup_.emplace(*tightest).shows_usage())
    cgroup_.reset();
  if (!is_forked) return;
  // Counting that exactly would make each `fork` wait for milliseconds.
  parents_bytes_ = anonymous_resident_bytes();
  skips_share_count_ = true;
}

std::optional<MemoryMeter::Reading> MemoryMeter::read(std::size_t saved_bytes) noexcept {
  // Counting shares walks all page tables. Only after a fork do they change much.
  constexpr int kTimesItsCost = 1000;
  constexpr int kTimesItsCostAfterFork = 200;
  const ProcessMemory process = process_memory();
  if (process.peak_bytes == 0) return std::nullopt;
  share_counts_.run_if_due([&] { count_shares(saved_bytes); },
                           is_forked_ ? kTimesItsCostAfterFork : kTimesItsCost);
  kill_counts_.run_if_due([&] { machines_kills_ = count_kills_of_machine(); }, kTimesItsCost);
  const double cpu_seconds = read_clock(CLOCK_PROCESS_CPUTIME_ID).count();
  Reading reading{
      .sample = {.anonymous = in_kibibytes(process.anonymous_bytes),
                 .files = in_kibibytes(process.file_bytes),
                 .shared = in_kibibytes(process.shared_bytes),
                 .others = in_kibibytes(parents_bytes_ + others_mapped_bytes_ + saved_bytes),
                 .cpu_centiseconds =
                     static_cast<std::uint32_t>(static_cast<std::uint64_t>(100 * cpu_seconds))},
      .machines_kills = machines_kills_};
  read_limit(reading);
  return reading;
}

/// What a fork has shared stays with the parent, whose figure a fork therefore does not outdate.
void MemoryMeter::count_shares(std::size_t saved_bytes) noexcept {
  if (std::exchange(skips_share_count_, false)) return;
  const std::string_view text = read_kernel_file("/proc/self/smaps_rollup", text_);
  const auto bytes = [&](std::string_view key) { return 1024 * number_in(text, key, 0); };
  const std::size_t anonymous = bytes("\nAnonymous:");
  const std::size_t own_mapped = less(bytes("\nPss:"), bytes("\nPss_Anon:"));
  others_mapped_bytes_ = less(bytes("\nRss:"), anonymous + own_mapped + saved_bytes);
  // It only falls, so a fork of its own does not raise it.
  if (anonymous != 0)
    parents_bytes_ = std::min(less(anonymous, bytes("\nPrivate_Dirty:")), parents_bytes_);
}

void MemoryMeter::read_limit(Reading& reading) noexcept {
  if (cgroup_) {
    reading.limit = Limit::Container;
    reading.limit_bytes = cgroup_->limit_bytes();
    reading.sample.job = in_kibibytes(cgroup_->used_bytes());
    return;
  }
  const std::string_view text = read_kernel_file("/proc/meminfo", text_);
  const auto bytes = [&](std::string_view key) { return 1024 * number_in(text, key, 0); };
  reading.limit_bytes = bytes("MemTotal:") + bytes("\nSwapTotal:");
  reading.sample.job =
      in_kibibytes(less(reading.limit_bytes, bytes("\nMemAvailable:") + bytes("\nSwapFree:")));
}

}  // namespace tenure::detail::journal
