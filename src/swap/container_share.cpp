#include "swap/container_share.hpp"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <span>

#include "device/kernel_file.hpp"
#include "device/machine.hpp"
#include "device/memory_cgroup.hpp"

namespace tenure::detail {
namespace {

std::size_t less(std::size_t bytes, std::size_t taken) noexcept {
  return bytes - std::min(bytes, taken);
}

std::ptrdiff_t difference(std::size_t one, std::size_t other) noexcept {
  return static_cast<std::ptrdiff_t>(one) - static_cast<std::ptrdiff_t>(other);
}

/// What a forked child has beyond that. Once it has had less, no more than that is still shared.
std::size_t beyond_inherited(std::size_t bytes, std::atomic<std::size_t>& inherited) noexcept {
  if (bytes < inherited) inherited = bytes;
  return less(bytes, inherited);
}

}  // namespace

ContainerShare::ContainerShare(std::string_view root) : root_(root) {
  const MemoryCgroup cgroup(root_);
  const std::optional<MemoryCgroup::Tightest> tightest = cgroup.tightest();
  if (!tightest) return;
  segment_.emplace(std::string(tightest->folder).c_str(), sizeof(Table));
  table_ = static_cast<Table*>(segment_->data());
  join();
  own_.load()->resident = anonymous_resident_bytes();
  note_usage(*tightest);
}

ContainerShare::~ContainerShare() {
  if (own_.load()->process == getpid()) own_.load()->process = 0;
}

template <class Visit>
void ContainerShare::for_each_entry(Visit visit) const {
  const std::size_t used = std::min(table_->used_entries.load(), table_->entries.size());
  for (Entry& entry : std::span(table_->entries).first(used)) {
    if (entry.process != 0) visit(entry);
  }
  if (own_ == &unlisted_entry_) visit(*own_.load());
}

/// A process that has called `exec` finds its old entry.
void ContainerShare::join() noexcept {
  const pid_t self = process_ = getpid();
  own_ = &unlisted_entry_;
  for_each_entry([&](Entry& entry) {
    if (entry.process == self ||
        (&entry != own_ && kill(entry.process, 0) != 0 && errno == ESRCH)) {
      entry.process = 0;
    }
  });
  for (std::size_t index = 0; index < table_->entries.size(); ++index) {
    Entry& entry = table_->entries[index];
    pid_t none = 0;
    if (!entry.process.compare_exchange_strong(none, self)) continue;
    entry.resident = entry.promised = entry.swappable = entry.wanted = 0;
    for (std::size_t used = table_->used_entries; used <= index;) {
      table_->used_entries.compare_exchange_weak(used, index + 1);
    }
    own_ = &entry;
    return;
  }
}

std::size_t ContainerShare::limit_bytes() const noexcept {
  return table_ != nullptr ? table_->limit.load() : 0;
}

ContainerShare::Standing ContainerShare::report(const SwapUse& use, std::size_t resident_bytes,
                                                std::size_t promised_bytes) noexcept {
  const Standing standing = exchange_figures(use, resident_bytes, promised_bytes);
  if (standing.spare_bytes >= 0 || inherited_held_ == 0) return standing;
  // Nothing tells a child which of its inherited pages have been copied. So once room is short, it
  // takes them all for its own.
  inherited_resident_ = less(inherited_resident_, inherited_held_.exchange(0));
  return exchange_figures(use, resident_bytes, promised_bytes);
}

ContainerShare::Standing ContainerShare::exchange_figures(const SwapUse& use,
                                                          std::size_t resident_bytes,
                                                          std::size_t promised_bytes) noexcept {
  // Others take a process for dead when its main thread has ended.
  pid_t listed = 0;
  own_.load()->process.compare_exchange_strong(listed, process_);
  if (listed != 0 && listed != process_) own_ = &unlisted_entry_;

  const std::size_t held = beyond_inherited(use.held_bytes, inherited_held_);
  const std::size_t swappable = less(held, use.pinned_bytes);
  own_.load()->resident = beyond_inherited(resident_bytes, inherited_resident_);
  own_.load()->promised = promised_bytes;
  own_.load()->swappable = swappable;
  own_.load()->wanted = less(use.live_bytes, inherited_held_ + use.pinned_bytes);

  std::size_t taken = table_->unlisted;
  std::size_t all_swappable = 0;
  for_each_entry([&](const Entry& entry) {
    taken += entry.resident + entry.promised;
    all_swappable += entry.swappable;
  });
  const std::size_t unswappable = less(taken, all_swappable);
  const std::size_t usable = usable_part_of(table_->limit);
  const std::size_t part = fair_part(less(usable, unswappable));
  return {std::min(difference(usable, taken), difference(part, swappable)), unswappable};
}

/// What is left of the room when each of the others has had what it wants, or as much as we get.
std::size_t ContainerShare::fair_part(std::size_t room) const noexcept {
  std::size_t level = 0;
  for (;;) {  // the level rises until those who want more than it have used the room up
    std::size_t given = 0;
    std::size_t hungry = 1;
    for_each_entry([&](const Entry& entry) {
      const std::size_t theirs = entry.wanted;
      if (&entry == own_) return;
      if (theirs <= level) {
        given += theirs;
      } else {
        ++hungry;
      }
    });
    const std::size_t raised = less(room, given) / hungry;
    if (raised <= level) return level;
    level = raised;
  }
}

void ContainerShare::refresh(std::chrono::milliseconds most_age) noexcept {
  const std::int64_t now =
      std::chrono::steady_clock::now().time_since_epoch() / std::chrono::milliseconds(1);
  std::int64_t last = table_->refreshed_at_ms;
  if (now >= last && now - last < most_age.count()) return;
  if (!table_->refreshed_at_ms.compare_exchange_strong(last, now)) return;

  const MemoryCgroup cgroup(root_);
  if (const std::optional<MemoryCgroup::Tightest> tightest = cgroup.tightest())
    note_usage(*tightest);
}

void ContainerShare::note_usage(const MemoryCgroup::Tightest& cgroup) noexcept {
  std::size_t listed = 0;
  for_each_entry([&](Entry& entry) {
    if (&entry != own_) review(entry);
    if (entry.process != 0 || &entry == own_) listed += entry.resident;
  });
  table_->limit = cgroup.limit_bytes;
  table_->unlisted = less(cgroup.used_bytes, listed);
}

bool ContainerShare::claim_note() noexcept { return !table_->has_had_note.exchange(true); }

/// A process reports only while it grows, and not at all once it has become another program.
void ContainerShare::review(Entry& entry) const noexcept {
  pid_t process = entry.process;
  std::array<char, 32> path{};
  std::snprintf(path.data(), path.size(), "/proc/%d/statm", process);
  std::array<char, 128> text{};
  const ResidentMemory memory = parse_statm(read_kernel_file(path.data(), text));
  const std::size_t resident = memory.bytes - memory.mapped_bytes;
  if (memory.bytes == 0) {
    entry.process.compare_exchange_strong(process, 0);
  } else if (resident < entry.resident / 2) {
    entry.resident = resident;
    entry.promised = entry.swappable = entry.wanted = 0;
  }
}

void ContainerShare::start_child(std::size_t resident_bytes, std::size_t held_bytes) noexcept {
  inherited_resident_ = resident_bytes;
  inherited_held_ = held_bytes;
  join();
}

}  // namespace tenure::detail
