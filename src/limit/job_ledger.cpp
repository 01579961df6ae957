#include "limit/job_ledger.hpp"

#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <span>

#include "device/kernel_file.hpp"
#include "device/machine.hpp"
#include "limit/tuning.hpp"

namespace tenure::detail {
namespace {

using limit_tuning::kLately;

bool has_ended(pid_t process) noexcept { return kill(process, 0) != 0 && errno == ESRCH; }

/// Unlike the above, this is also false of one that has not been reaped.
bool has_memory(pid_t process) noexcept {
  char byte = 0;
  const iovec own{&byte, 1};
  const iovec nowhere{nullptr, 1};
  return syscall(SYS_process_vm_readv, process, &own, 1L, &nowhere, 1L, 0L) >= 0 || errno == EFAULT;
}

void pause_briefly() noexcept {
  const timespec pause{.tv_nsec = 100'000};
  syscall(SYS_nanosleep, &pause, nullptr);
}

}  // namespace

JobLedger::JobLedger(SharedSegment::Key key)
    : segment_(key, sizeof(Table)), table_(*static_cast<Table*>(segment_.data())) {
  join();
}

template <class Visit>
void JobLedger::for_each_other(Visit visit) const {
  const std::size_t used = std::min(table_.used_entries.load(), table_.entries.size());
  for (Entry& entry : std::span(table_.entries).first(used)) {
    if (entry.process != 0 && &entry != own_) visit(entry);
  }
}

void JobLedger::join() noexcept {
  const pid_t self = getpid();
  own_ = &unlisted_entry_;
  for_each_other([&](Entry& entry) {
    if (pid_t process = entry.process; process == self || has_ended(process))
      entry.process.compare_exchange_strong(process, 0);
  });
  for (std::size_t index = 0; index < table_.entries.size(); ++index) {
    pid_t none = 0;
    if (!table_.entries[index].process.compare_exchange_strong(none, self)) continue;
    own_ = &table_.entries[index];
    for (std::size_t used = table_.used_entries; used <= index;)
      table_.used_entries.compare_exchange_weak(used, index + 1);
    break;
  }
  report({}, {});
  own_->unfilled_bytes = own_->stored_bytes = 0;
  own_->read_at = Seconds();
  own_->is_replacing = false;
  for (std::atomic<pid_t>& target : own_->write_targets) target = 0;
}

const JobLedger::Entry* JobLedger::entry_of(pid_t process) const noexcept {
  const Entry* found = own_->process == process ? own_ : nullptr;
  for_each_other([&](const Entry& entry) { found = entry.process == process ? &entry : found; });
  return found;
}

bool JobLedger::has_member(pid_t process) const noexcept { return entry_of(process) != nullptr; }

void JobLedger::leave() noexcept {
  pid_t self = getpid();
  if (own_->process.compare_exchange_strong(self, 0)) own_ = &unlisted_entry_;
}

void JobLedger::report(const Figures& own, Seconds now) noexcept {
  own_->private_bytes = own.private_bytes;
  own_->library_bytes = own.library_bytes;
  own_->shared_bytes = own.shared_bytes;
  own_->pageable_bytes = own.pageable_bytes;
  own_->copy_bytes = own.copy_bytes;
  own_->inherited_copy_bytes = own.inherited_copy_bytes;
  own_->reported_at = now;
}

/// One that has not reported lately is stopped, or too small to be watched, and will give nothing.
JobLedger::Others JobLedger::others(Seconds now) const noexcept {
  Others all;
  for_each_other([&](const Entry& entry) {
    const bool is_watched = now - entry.reported_at.load() < kLately;
    const std::size_t pageable = is_watched ? entry.pageable_bytes.load() : 0;
    if (is_watched) all.unfilled_bytes += entry.unfilled_bytes;
    ++all.count;
    all.figures.private_bytes += entry.private_bytes;
    all.figures.library_bytes = std::max(all.figures.library_bytes, entry.library_bytes.load());
    all.figures.shared_bytes = std::max(all.figures.shared_bytes, entry.shared_bytes.load());
    all.figures.copy_bytes += entry.copy_bytes;
    all.figures.inherited_copy_bytes =
        std::max(all.figures.inherited_copy_bytes, entry.inherited_copy_bytes.load());
    all.figures.pageable_bytes += pageable;
    all.most_pageable_bytes = std::max(all.most_pageable_bytes, pageable);
    if (now - entry.read_at.load() > kLately) return;
    ++all.hungry_count;
    all.hungry_pageable_bytes += pageable;
  });
  return all;
}

void JobLedger::review(Seconds now) noexcept {
  for_each_other([&](Entry& entry) {
    pid_t process = entry.process;
    if (has_ended(process)) return (void)entry.process.compare_exchange_strong(process, 0);
    const std::size_t claimed = entry.private_bytes + entry.copy_bytes + entry.inherited_copy_bytes;
    if (now - entry.reported_at.load() < kLately || claimed < kFrameBytes) return;
    std::array<char, 32> path{};
    std::snprintf(path.data(), path.size(), "/proc/%d/statm", process);
    std::array<char, 128> text{};
    const ResidentMemory memory = parse_statm(read_kernel_file(path.data(), text));
    if (memory.bytes >= claimed / 2) return;
    entry.private_bytes = memory.bytes - memory.mapped_bytes;
    entry.library_bytes = entry.shared_bytes = entry.copy_bytes = entry.inherited_copy_bytes = 0;
    if (memory.bytes == 0) entry.stored_bytes = 0;
  });
}

std::size_t JobLedger::report_stored(std::size_t bytes) noexcept {
  own_->stored_bytes = bytes;
  return stored_bytes();
}

std::size_t JobLedger::stored_bytes() const noexcept {
  std::size_t bytes = own_->stored_bytes;
  for_each_other([&](const Entry& entry) { bytes += entry.stored_bytes; });
  return bytes;
}

void JobLedger::add_traffic(const Traffic& more, Seconds now) noexcept {
  table_.read_bytes += more.read_bytes;
  table_.written_bytes += more.written_bytes;
  table_.freed_bytes += more.freed_bytes;
  if (more.read_bytes != 0) own_->read_at = now;
}

JobLedger::Traffic JobLedger::traffic() const noexcept {
  return {table_.read_bytes, table_.written_bytes, table_.freed_bytes};
}

/// The writer gives way, since the target may have to make room at once.
std::atomic<pid_t>& JobLedger::begin_write_to(pid_t target) noexcept {
  const Entry* const theirs = entry_of(target);
  for (;; pause_briefly()) {
    for (std::atomic<pid_t>& slot : own_->write_targets) {
      if (pid_t none = 0; !slot.compare_exchange_strong(none, target)) continue;
      if (theirs == nullptr || !theirs->is_replacing || !has_memory(target)) return slot;
      slot = 0;
      break;
    }
  }
}

bool JobLedger::begin_replacing() noexcept {
  constexpr int kMostPauses = 1000;
  const pid_t self = getpid();
  own_->is_replacing = true;
  for (int pauses = 0; pauses < kMostPauses; ++pauses, pause_briefly()) {
    bool is_written = false;
    const auto look = [&](const Entry& entry) {
      for (const pid_t target : entry.write_targets)
        is_written |= target == self && !has_ended(entry.process);
    };
    look(*own_);
    for_each_other(look);
    if (!is_written) return true;
  }
  return false;
}

bool JobLedger::claim(Note note) noexcept {
  const unsigned bit = 1U << static_cast<int>(note);
  return (table_.notes.fetch_or(bit) & bit) == 0;
}

bool JobLedger::claim_terminal(Seconds now) noexcept {
  pid_t writer = table_.terminal_writer;
  const bool is_taken = writer != getpid() && now - table_.terminal_claimed_at.load() < 2 * kLately;
  if (is_taken || !table_.terminal_writer.compare_exchange_strong(writer, getpid())) return false;
  table_.terminal_claimed_at = now;
  return true;
}

}  // namespace tenure::detail
