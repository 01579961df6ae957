#include "preload/core/job_table.hpp"

#include <sys/mman.h>
#include <sys/shm.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <cstdio>

#include "device/kernel_file.hpp"
#include "device/machine.hpp"
#include "preload/core/variables.hpp"

namespace tenure::preload {
namespace {

/// "NUMBER token TOKEN", of the segment.
constexpr const char* kJobVariable = "TENURE_DETAIL_JOB";

/// In place of a process, while its member is being filled in.
constexpr pid_t kArriving = -1;

std::string_view read_file_of(pid_t process, const char* name, std::span<char> buffer) noexcept {
  std::array<char, 48> path{};
  std::snprintf(path.data(), path.size(), "/proc/%d/%s", process, name);
  return detail::read_kernel_file(path.data(), buffer);
}

void raise_count(JobTable::Count& count, std::size_t value) noexcept {
  for (std::size_t old = count; old < value && !count.compare_exchange_weak(old, value);) {
  }
}

/// The members most likely map the same libraries and the same shared memory.
std::size_t sum_resident_bytes(std::span<JobTable::Member> members) noexcept {
  std::size_t own = 0;
  std::size_t mapped = 0;
  for (JobTable::Member& member : members) {
    pid_t process = member.process;
    if (process == 0 || process == kArriving) continue;
    std::array<char, 128> text{};
    const detail::ResidentMemory memory = detail::parse_statm(read_file_of(process, "statm", text));
    if (memory.bytes == 0 && kill(process, 0) != 0)
      member.process.compare_exchange_strong(process, 0);
    const std::size_t anonymous = memory.bytes - memory.mapped_bytes;
    own += anonymous - std::min(anonymous, member.inherited_bytes.load());
    mapped = std::max(mapped, memory.mapped_bytes);
  }
  return own + mapped;
}

/// Returns the member's share of its pages. Nothing tells of that, or of the pages that a write has
/// copied, except a walk over the page tables.
std::size_t walk_pages(JobTable::Member& member) noexcept {
  if (member.process <= 0) return 0;
  std::array<char, 1024> buffer{};
  const std::string_view text = read_file_of(member.process, "smaps_rollup", buffer);
  const std::size_t anonymous = 1024 * detail::number_in(text, "\nAnonymous:", 0);
  const std::size_t own = 1024 * detail::number_in(text, "\nPrivate_Dirty:", 0);
  if (anonymous != 0)
    member.inherited_bytes =
        std::min(member.inherited_bytes.load(), anonymous - std::min(anonymous, own));
  return 1024 * detail::number_in(text, "\nPss:", 0);
}

}  // namespace

JobTable* JobTable::make(pid_t leader) noexcept {
  const int segment = shmget(IPC_PRIVATE, sizeof(JobTable), 0600);
  void* memory = shmat(segment, nullptr, 0);
  shmctl(segment, IPC_RMID, nullptr);
  if (memory == MAP_FAILED) {
    memory =
        mmap(nullptr, sizeof(JobTable), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  }
  if (memory == MAP_FAILED) return nullptr;
  auto* const table = static_cast<JobTable*>(memory);
  table->leader = leader;
  table->token = std::chrono::steady_clock::now().time_since_epoch().count();
  std::array<char, 48> name{};
  std::snprintf(name.data(), name.size(), "%d token %ld", segment, table->token);
  set_variable(kJobVariable, name.data());
  return table;
}

JobTable* JobTable::find() noexcept {
  const std::string_view name = variable_or_empty(kJobVariable);
  const auto segment = static_cast<int>(detail::number_in(name, "", SIZE_MAX));
  shmid_ds status{};
  if (segment < 0 || shmctl(segment, IPC_STAT, &status) != 0 ||
      status.shm_segsz != sizeof(JobTable))
    return nullptr;
  void* const memory = shmat(segment, nullptr, 0);
  if (memory == MAP_FAILED) return nullptr;
  auto* const table = static_cast<JobTable*>(memory);
  if (static_cast<std::size_t>(table->token) == detail::number_in(name, "token", 0)) return table;
  shmdt(memory);
  return nullptr;
}

JobTable::Member& JobTable::take_place(pid_t process, std::size_t inherited_bytes) noexcept {
  for (Member& member : used_members()) {
    if (member.process != process) continue;
    member.inherited_bytes = inherited_bytes;
    return member;
  }
  ++processes;
  for (Member& member : members) {
    pid_t none = 0;
    if (!member.process.compare_exchange_strong(none, kArriving)) continue;
    member.inherited_bytes = inherited_bytes;
    member.process = process;
    raise_count(used_count, static_cast<std::size_t>(&member - members.data()) + 1);
    return member;
  }
  return members.back();  // its requests count, and its memory does not
}

std::span<JobTable::Member> JobTable::used_members() noexcept {
  return std::span(members).first(std::min(used_count.load(), members.size()));
}

void JobTable::measure(bool is_last_chance) noexcept {
  std::size_t bytes = sum_resident_bytes(used_members());
  // The walk holds up those who are walked, so a job that has stopped growing is spared it.
  const bool has_grown = bytes > bytes_at_slow_measure + bytes_at_slow_measure / 8;
  if (has_grown || is_last_chance) {
    (is_last_chance ? last_measures : slow_measures).run_if_due([&] {
      std::size_t shares = 0;
      for (Member& member : used_members()) shares += walk_pages(member);
      raise_peak(shares);
      bytes_at_slow_measure = bytes = sum_resident_bytes(used_members());
    });
  }
  raise_peak(bytes);
}

void JobTable::raise_peak(std::size_t bytes) noexcept { raise_count(peak_bytes, bytes); }

}  // namespace tenure::preload
