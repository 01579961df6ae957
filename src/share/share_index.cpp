#include "share/share_index.hpp"

#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <new>
#include <utility>

#include "device/region.hpp"

namespace tenure::detail {
namespace {

constexpr int kPageBitsOfSeeker = 40;
constexpr int kPageBitsOfCopy = 20;

std::uint64_t packed(CopyPlace place) noexcept {
  return place.file << kPageBitsOfCopy | place.offset / kPageBytes;
}

CopyPlace unpacked(std::uint64_t word) noexcept {
  return {word >> kPageBitsOfCopy, word % (1U << kPageBitsOfCopy) * kPageBytes};
}

std::uint32_t whole_seconds(Seconds time) noexcept {
  return static_cast<std::uint32_t>(time.count());
}

void ring_bell(FutexWord& bell) noexcept {
  ++bell;
  futex_wake_all(bell, FutexScope::Machine);
}

}  // namespace

ShareIndex::ShareIndex(std::uint64_t job)
    : segment_({UINT64_MAX - 1, job}, sizeof(Table)),
      table_(*static_cast<Table*>(segment_.data())) {}

void ShareIndex::ring() noexcept {
  if (Member* const member = own_) ring_bell(member->bell);
}

ShareIndex::Saving ShareIndex::most_saved() const noexcept {
  return {table_.most_lasting_bytes, table_.most_loading_bytes};
}

/// The parent's thread may have been changing the list.
void ShareIndex::forget_member() noexcept {
  own_ = nullptr;
  new (&others_) std::vector<Member*>();
}

bool ShareIndex::join() noexcept {
  const auto self = static_cast<pid_t>(syscall(SYS_gettid));
  for (std::size_t index = 0; index < table_.members.size(); ++index) {
    Member& member = table_.members[index];
    if (pid_t none = 0; !member.thread.compare_exchange_strong(none, self)) continue;
    for (std::atomic<std::uint64_t>& file : member.files) file = 0;
    member.mapped_bytes = member.charged_bytes = 0;
    member.process = getpid();
    ++table_.member_count;
    for (std::size_t used = table_.used_members; used <= index;)
      table_.used_members.compare_exchange_weak(used, index + 1);
    own_ = &member;
    return true;
  }
  return false;
}

void ShareIndex::leave() noexcept {
  if (Member* const member = own_.exchange(nullptr)) strike_out(*member, member->thread);
}

/// Of those that find a member gone, only one may free its place, which another can then take.
void ShareIndex::strike_out(Member& member, pid_t thread) noexcept {
  constexpr pid_t kLeaving = -1;
  if (!member.thread.compare_exchange_strong(thread, kLeaving)) return;
  member.process = 0;
  --table_.member_count;
  member.thread = 0;
}

void ShareIndex::review() {
  others_.clear();
  for (Member& member : std::span(table_.members).first(table_.used_members)) {
    const pid_t thread = member.thread;
    const pid_t process = member.process;
    if (thread <= 0 || process == 0 || &member == own_) continue;
    if (syscall(SYS_tgkill, process, thread, 0) != 0 && errno == ESRCH) {
      strike_out(member, thread);
    } else {
      others_.push_back(&member);
    }
  }
}

void ShareIndex::ring_others() noexcept {
  for (Member* const member : others_) ring_bell(member->bell);
}

void ShareIndex::linger(Seconds longest) noexcept {
  futex_wait(own().bell, rings_heard_, longest, FutexScope::Machine);
}

bool ShareIndex::wait(Seconds longest) noexcept {
  linger(longest);
  const std::uint32_t rings = own().bell;
  return std::exchange(rings_heard_, rings) != rings;
}

ShareIndex::Entry* ShareIndex::find(std::uint64_t key) noexcept {
  for (Entry& entry : table_.buckets[key % table_.buckets.size()]) {
    if (entry.key == key) return &entry;
  }
  return nullptr;
}

std::uint64_t ShareIndex::seeker_at(std::uintptr_t piece) const noexcept {
  return static_cast<std::uint64_t>(own_.load()->thread) << kPageBitsOfSeeker | piece / kPageBytes;
}

ShareIndex::Meeting ShareIndex::meet(std::uint64_t key, std::uintptr_t piece,
                                     Seconds now) noexcept {
  Entry* entry = find(key);
  if (entry == nullptr) {
    Bucket& bucket = table_.buckets[key % table_.buckets.size()];
    entry = &*std::ranges::min_element(bucket, {}, [](const Entry& one) { return +one.met_at; });
    entry->seekers[0] = entry->seekers[1] = entry->copy = entry->claimed_until = 0;
    entry->key = key;
  }
  entry->met_at = whole_seconds(now);
  Meeting meeting{.copy = unpacked(entry->copy)};
  const std::uint64_t self = seeker_at(piece);
  bool is_listed = entry->seekers[0] == self || entry->seekers[1] == self;
  for (std::atomic<std::uint64_t>& place : entry->seekers) {
    const std::uint64_t seeker = place;
    if (seeker == self) continue;
    const Partner partner = partner_of(seeker);
    meeting.partner = std::max(meeting.partner, partner);
    if (partner == Partner::None && !std::exchange(is_listed, true)) place = self;
  }
  return meeting;
}

ShareIndex::Partner ShareIndex::partner_of(std::uint64_t seeker) noexcept {
  const auto thread = static_cast<pid_t>(seeker >> kPageBitsOfSeeker);
  if (thread == own().thread) return Partner::Own;
  const auto is_its = [&](const Member* other) { return other->thread == thread; };
  return thread != 0 && std::ranges::any_of(others_, is_its) ? Partner::Foreign : Partner::None;
}

bool ShareIndex::knows(std::uint64_t key) noexcept {
  const Entry* const entry = find(key);
  const auto is_live = [&](std::uint64_t seeker) { return partner_of(seeker) != Partner::None; };
  return entry != nullptr && (entry->copy != 0 || std::ranges::any_of(entry->seekers, is_live));
}

void ShareIndex::withdraw(std::uint64_t key, std::uintptr_t piece) noexcept {
  Entry* const entry = find(key);
  if (entry == nullptr) return;
  for (std::atomic<std::uint64_t>& place : entry->seekers) {
    std::uint64_t self = seeker_at(piece);
    place.compare_exchange_strong(self, 0);
  }
  if ((entry->seekers[0] | entry->seekers[1] | entry->copy) == 0) entry->met_at = 0;
}

/// A claim lapses, since its member may have been killed.
bool ShareIndex::claim(std::uint64_t key, CopyPlace known, Seconds now) noexcept {
  constexpr std::uint32_t kSecondsToLapse = 3;
  Entry* const entry = find(key);
  if (entry == nullptr) return false;
  std::uint32_t until = entry->claimed_until;
  if (until > whole_seconds(now) ||
      !entry->claimed_until.compare_exchange_strong(until, whole_seconds(now) + kSecondsToLapse))
    return false;
  if (entry->copy == packed(known)) return true;
  entry->claimed_until = 0;
  return false;
}

void ShareIndex::announce(std::uint64_t key, CopyPlace copy) noexcept {
  Entry* const entry = find(key);
  if (entry == nullptr) return;
  if (copy.file != 0) entry->copy = packed(copy);
  entry->claimed_until = 0;
}

void ShareIndex::report(std::size_t mapped_bytes, std::size_t charged_bytes,
                        bool is_loading) noexcept {
  own().mapped_bytes = mapped_bytes;
  own().charged_bytes = charged_bytes;
  for (const Member* const member : others_) mapped_bytes += member->mapped_bytes;
  const std::size_t saved = mapped_bytes - std::min(mapped_bytes, copied_bytes());
  std::atomic<std::size_t>& record =
      is_loading ? table_.most_loading_bytes : table_.most_lasting_bytes;
  for (std::size_t most = record; most < saved;) record.compare_exchange_weak(most, saved);
}

std::size_t ShareIndex::copied_bytes() const noexcept {
  std::size_t bytes = own_.load()->charged_bytes;
  for (const Member* const member : others_) bytes += member->charged_bytes;
  return bytes;
}

}  // namespace tenure::detail
