#include "preload/cap/unseen_access.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cassert>
#include <functional>
#include <span>
#include <string_view>
#include <utility>

#include "os/process_files.hpp"
#include "os/uninterrupted.hpp"
#include "store/scattered_writer.hpp"

namespace tenure::preload {
namespace {

constexpr std::string_view kNameOfUring = "anon_inode:[io_uring]";
constexpr std::string_view kNameOfAio = "/[aio]";

constexpr const char* kUsesUring =
    "it cannot be paged while it uses io_uring, which reaches its memory unseen";
constexpr const char* kUsesAio =
    "it cannot be paged while it uses Linux AIO without libc, which reaches its memory unseen";
constexpr const char* kHasPinnedPages =
    "it cannot be paged after it has registered memory with the kernel or a device, unseen";
constexpr const char* kCannotLook =
    "it cannot read /proc to see whether paging is safe; mount /proc, and check `ulimit -n`";

constinit std::atomic<bool> has_seen_registration = false;

constinit detail::RankedMutex rings_lock{detail::LockRank::Rings};  // guards these
constinit std::array<KnownRing, 256> ring_records{};
constinit std::atomic<std::size_t> ring_count = 0;
constinit detail::ProcessFiles own_files;  // since a search can run while other threads are stopped
constinit const char* last_reason = nullptr;
constinit bool may_have_lost_proc = false;
constinit detail::ProcessStatus memory_at_last_search;

std::span<KnownRing> known_rings() noexcept {
  assert(rings_lock.is_held());
  return std::span(ring_records).first(ring_count);
}

/// A ring is a shared mapping, so it adds to the addresses and not to the data. A heap that grows
/// changes both alike, or only the data, and the pager changes the data by whole frames.
bool may_have_mapped_a_ring(const detail::ProcessStatus& before,
                            const detail::ProcessStatus& now) noexcept {
  const auto rest = [](const detail::ProcessStatus& memory) {
    return (memory.address_bytes - memory.data_bytes) % detail::kFrameBytes;
  };
  return now.address_bytes != before.address_bytes && rest(now) != rest(before);
}

/// The positions wrap around.
bool is_after(std::uint32_t position, std::uint32_t other) noexcept {
  return static_cast<std::int32_t>(position - other) > 0;
}

bool has_taken_unseen_requests(const KnownRing& ring) noexcept {
  return ring.queue != 0 && is_after(ring.word_at(ring.head_offset), ring.seen_tail);
}

/// A ring can be mapped and have no descriptor, or the reverse.
const char* search_for_unknown_rings() noexcept {
  const char* reason = nullptr;
  const auto has = [](auto field, auto value) {
    return std::ranges::any_of(known_rings(),
                               [&](const KnownRing& ring) { return ring.*field == value; });
  };
  const auto check_file = [&](std::string_view name, ino_t inode) {
    if (name == kNameOfUring && !has(&KnownRing::inode, inode)) reason = kUsesUring;
  };
  const auto check_mapping = [&](const detail::Mapping& mapping, std::string_view name) {
    check_file(name, mapping.file.inode);
    if (name.starts_with(kNameOfAio) && !detail::is_own_aio_ring(mapping.pages.address) &&
        !has(&KnownRing::context, mapping.pages.address))
      reason = kUsesAio;
  };
  const bool has_seen_all = own_files.maps.for_each_named(std::ref(check_mapping)) &&
                            own_files.descriptors.for_each_anonymous_file(std::ref(check_file));
  return reason != nullptr || has_seen_all ? reason : kCannotLook;
}

}  // namespace

const char* find_unseen_access(Search search) noexcept {
  if (std::ranges::any_of(known_rings(), has_taken_unseen_requests)) return kUsesUring;
  const detail::ProcessStatus now = own_files.status.read();
  const bool is_due = std::exchange(may_have_lost_proc, false) || search == Search::Thorough ||
                      may_have_mapped_a_ring(memory_at_last_search, now);
  if (is_due || last_reason != nullptr) last_reason = search_for_unknown_rings();
  if (last_reason != nullptr) return last_reason;
  memory_at_last_search = now;
  return now.pinned_bytes != 0 && !has_seen_registration ? kHasPinnedPages : nullptr;
}

void note_seen_registration() noexcept { has_seen_registration = true; }

std::uint32_t KnownRing::word_at(std::size_t offset) const noexcept {
  return std::atomic_ref(*reinterpret_cast<std::uint32_t*>(queue + offset)).load();
}

RingChange::RingChange() noexcept : previous_mask_(detail::block_all_signals()) {
  rings_lock.lock();
}

RingChange::~RingChange() {
  const int errno_before = errno;
  rings_lock.unlock();
  detail::set_signal_mask(previous_mask_);
  errno = errno_before;
}

void RingChange::record(const KnownRing& ring) noexcept {
  const auto old = std::ranges::find_if(known_rings(), [&](const KnownRing& other) {
    return other.descriptor == ring.descriptor && other.context == ring.context;
  });
  if (old != known_rings().end()) {
    *old = ring;
  } else if (ring_count < ring_records.size()) {
    ring_records[ring_count++] = ring;
  }
}

void RingChange::forget_context(std::uintptr_t context) noexcept {
  const auto old = std::ranges::find(known_rings(), context, &KnownRing::context);
  if (context != 0 && old != known_rings().end()) *old = ring_records[--ring_count];
}

std::optional<KnownRing> known_ring_of(int descriptor) noexcept {
  const RingChange change;
  const auto found = std::ranges::find(known_rings(), descriptor, &KnownRing::descriptor);
  if (descriptor < 0 || found == known_rings().end() || has_taken_unseen_requests(*found))
    return std::nullopt;
  return *found;
}

void note_seen_requests(int descriptor, std::uint32_t tail) noexcept {
  const RingChange change;
  for (KnownRing& ring : known_rings()) {
    if (ring.descriptor == descriptor && is_after(tail, ring.seen_tail)) ring.seen_tail = tail;
  }
}

void note_ring_mapping(int descriptor, off_t offset, const void* mapped) noexcept {
  constexpr off_t kOffsetOfQueue = 0;             // IORING_OFF_SQ_RING
  constexpr off_t kOffsetOfEntries = 0x10000000;  // IORING_OFF_SQES
  struct stat status {};
  if (ring_count == 0 || fstat(descriptor, &status) != 0) return;
  const RingChange change;
  for (KnownRing& ring : known_rings()) {
    if (ring.descriptor != descriptor || ring.inode != status.st_ino) continue;
    if (offset == kOffsetOfQueue) ring.queue = detail::address_of(mapped);
    if (offset == kOffsetOfEntries) ring.entries = detail::address_of(mapped);
  }
}

void forget_ring_mappings(detail::Extent pages) noexcept {
  if (ring_count == 0) return;
  const RingChange change;
  for (KnownRing& ring : known_rings()) {
    if (pages.contains(ring.queue)) ring.queue = 0;
    if (pages.contains(ring.entries)) ring.entries = 0;
  }
}

void keep_files_for_searches(bool with_folder) noexcept {
  const RingChange change;
  own_files.keep_open(with_folder);
  may_have_lost_proc = !with_folder;
}

void disown_rings_in_child() noexcept {
  const RingChange change;
  own_files.forget_in_child();
  for (KnownRing& ring : known_rings()) ring.queue = 0;
}

detail::RankedMutex& rings_mutex() noexcept { return rings_lock; }

}  // namespace tenure::preload
