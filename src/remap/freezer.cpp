#include "remap/freezer.hpp"

#include <sys/auxv.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "os/direct_mapping.hpp"
#include "remap/frozen_memory.hpp"
#include "store/scattered_writer.hpp"

namespace tenure::detail {
namespace {

PageSet all_of(Extent pages) noexcept {
  return ~PageSet() >> (PageSet().size() - pages.bytes / kernel_page_bytes());
}

/// From the first page of the set to its last.
Extent span_of(Extent pages, const PageSet& set) noexcept {
  Extent span;
  for_each_run(pages, set, [&](Extent run) {
    const std::uintptr_t first = span.bytes != 0 ? span.address : run.address;
    span = {first, run.end() - first};
  });
  return span;
}

/// Leaves out the groups of pages that hold only zeros, as most of a huge page may. Single pages
/// would break a write into too many.
PageSet without_zeros(Extent pages, PageSet dirty) noexcept {
  const std::size_t page_bytes = kernel_page_bytes();
  const std::size_t count = pages.bytes / page_bytes;
  const std::size_t group = std::max<std::size_t>((64 << 10) / page_bytes, 1);
  const auto is_zero = [&](std::size_t page) {
    const std::byte* const first = pointer_to(pages.address + page * page_bytes);
    return !dirty[page] ||
           (*first == std::byte{0} && std::memcmp(first, first + 1, page_bytes - 1) == 0);
  };
  for (std::size_t first = 0; first < count; first += group) {
    const std::size_t end = std::min(first + group, count);
    std::size_t page = first;
    while (page < end && is_zero(page)) ++page;
    if (page != end) continue;
    for (page = first; page < end; ++page) dirty[page] = false;
  }
  return dirty;
}

}  // namespace

Freezer::Freezer(FileStore& store, RemapGuard& guard, bool takes_clean_pages)
    : store_(store),
      guard_(guard),
      rules_(guard.rules()),
      takes_clean_pages_(takes_clean_pages),
      main_stack_(getauxval(AT_RANDOM)) {
  guard_.keep_open();
  pagemap_.keep_open();
}

void Freezer::abandon() noexcept { pagemap_.forget_in_child(); }

ThreadStop::Outcome Freezer::stop_threads(const std::function<void()>& work) noexcept {
  const auto review_and_work = [&] {
    store_.review(guard_.mappings());
    work();
  };
  return guard_.stop_threads(std::ref(review_and_work), {{address_of(this), sizeof *this},
                                                         {address_of(&store_), sizeof store_}});
}

/// The loader maps a library's parts side by side, and one of them is code.
bool Freezer::is_of_library(const Mapping& mapping) const noexcept {
  constexpr std::ptrdiff_t kMostParts = 8;
  const std::span<const Mapping> listed = guard_.mappings();
  const std::ptrdiff_t index = &mapping - listed.data();
  return std::any_of(listed.begin() + std::max<std::ptrdiff_t>(index - kMostParts, 0),
                     listed.begin() + std::min(index + kMostParts, std::ssize(listed)),
                     [&](const Mapping& other) {
                       return other.file == mapping.file && (other.protection & PROT_EXEC) != 0;
                     });
}

/// The main thread's stack could no longer grow.
bool Freezer::may_freeze(const Mapping& mapping) const noexcept {
  if (mapping.is_shared || (mapping.protection & (PROT_READ | PROT_EXEC)) != PROT_READ)
    return false;
  if (mapping.is_anonymous()) return !mapping.pages.contains(main_stack_);
  return is_replaced(mapping) || is_of_library(mapping) || rules_.may_freeze_file(mapping);
}

bool Freezer::may_unmap_clean(const Mapping& mapping) const noexcept {
  return takes_clean_pages_ && !mapping.is_anonymous() && !mapping.is_shared && !mapping.is_copy &&
         ((takes_data_ && (mapping.protection & PROT_WRITE) != 0) || is_frozen(mapping) ||
          is_of_library(mapping));
}

bool Freezer::survey(VictimQueue::Turns now) noexcept {
  constexpr std::size_t kMostLooks = 2048;
  std::size_t looks = 0;
  for (const Mapping& mapping : guard_.mappings_in({surveyed_until_, kAllAddresses.bytes})) {
    if (mapping.protection == PROT_NONE) continue;
    const bool wants_dirty = may_freeze(mapping);
    const bool wants_clean = may_unmap_clean(mapping);
    if (!wants_dirty && !wants_clean) continue;
    const std::uintptr_t end = mapping.pages.end();
    for (std::uintptr_t at = std::max(mapping.pages.address, surveyed_until_); at < end;) {
      const std::uintptr_t frame = align_down(at, kFrameBytes);
      const Extent part{at, std::min(frame + kFrameBytes, end) - at};
      if (queue_.contains(frame) || rules_.is_off_limits(frame)) {
        at = part.end();
        continue;
      }
      if (++looks > kMostLooks) return surveyed_until_ = at, false;
      at = pagemap_.skip_absent({at, end - at}, wants_clean);
      if (at >= part.end()) continue;
      // Only an older kernel leaves it open whether there is such a page.
      const std::optional<PageStates> states =
          at == part.address ? pagemap_.read(part) : std::nullopt;
      if (!states || states->dirty.any() || (wants_clean && states->clean.any()))
        queue_.add(frame, now);
      at = part.end();
    }
  }
  surveyed_until_ = 0;
  return true;
}

void Freezer::rehearse(VictimQueue::Turns now) noexcept {
  survey(now);
  const Extent page{map_private({0, kernel_page_bytes()}, kReadAndWrite, 0), kernel_page_bytes()};
  if (page.address == 0) return;
  *pointer_to(page.address) = std::byte{1};
  const std::size_t written_before = written_bytes_;
  (void)freeze({.pages = page, .protection = kReadAndWrite}, all_of(page));
  written_bytes_ = written_before;
  write_error_ = 0;
  unmap(page);
}

std::optional<std::size_t> Freezer::page_out_next(VictimQueue::Turns now) noexcept {
  const std::optional<std::uintptr_t> address = queue_.take(now);
  if (!address) return std::nullopt;
  const Extent frame{*address, kFrameBytes};
  write_error_ = 0;
  std::size_t bytes = 0;
  std::size_t data_bytes = 0;
  for (const Mapping& mapping :
       guard_.mappings_in(rules_.is_off_limits(*address) ? Extent() : frame)) {
    const bool wants_dirty = may_freeze(mapping);
    const bool wants_clean = may_unmap_clean(mapping);
    if (!wants_dirty && !wants_clean) continue;
    guard_.for_each_touchable_part(mapping.within(frame), [&](const Mapping& part) {
      const std::optional<PageStates> states = pagemap_.read(part.pages);
      if (!states) return;
      if (wants_clean && states->clean.any()) {
        for_each_run(part.pages, all_of(part.pages) & ~states->dirty,
                     [](Extent run) { advise(run, MADV_DONTNEED); });
        bytes += bytes_of(states->clean);
        if (!is_frozen(part) && !is_of_library(mapping)) data_bytes += bytes_of(states->clean);
      }
      if (wants_dirty && (part.is_anonymous() || is_replaced(part))) {
        if (states->dirty.any() && freeze(part, states->dirty)) bytes += bytes_of(states->dirty);
      } else if (wants_dirty) {
        // The pages in between go on showing the program's file.
        for_each_run(part.pages, states->dirty, [&](Extent run) {
          if (write_error_ == 0 && freeze(part.within(run), all_of(run))) bytes += run.bytes;
        });
      }
      if (wants_clean && part.file == store_.id()) store_.drop_cache(part.offset, part.pages.bytes);
    });
  }
  unmapped_data_bytes_ += data_bytes;
  if (bytes == data_bytes) queue_.forget(*address);
  return bytes;
}

/// The freezer's own records may lie in these very pages, so from its last look at them until they
/// are replaced, it changes nothing but its stack.
bool Freezer::freeze(Mapping part, PageSet dirty) noexcept {
  const bool is_in_place = store_.can_rewrite(part);
  const bool is_of_other_file = !part.is_anonymous() && !is_in_place;
  if (is_of_other_file) {
    part = part.within(span_of(part.pages, dirty));
    dirty = all_of(part.pages);
  }
  if (!is_ordinary(part.pages) || (!is_in_place && !take_spare_mappings(2))) return false;
  const FileStore::Place place =
      is_in_place ? FileStore::Place{.offset = part.offset} : store_.home_of(part.pages.address);
  if (place.error != 0) return write_error_ = place.error, false;
  const Extent in_file{place.offset, part.pages.bytes};
  const bool was_used = store_.is_used(place.offset);
  int error = note_frozen(part.pages) ? 0 : ENOMEM;
  // A mapping that has moved can lie across two places.
  in_file.for_each_frame([&](std::size_t offset) {
    const std::size_t bytes = in_file.overlap({offset, kFrameBytes}).bytes;
    if (error == 0) error = store_.reserve(offset, std::min(bytes, bytes_of(dirty)));
  });
  if (error != 0) return write_error_ = error, false;
  prepare_to_write(dirty);

  const std::optional<PageStates> states = pagemap_.read(part.pages);
  if (!states) return false;
  if (is_in_place) dirty = states->dirty;
  if (part.is_anonymous()) {
    dirty = without_zeros(part.pages, states->dirty);
    const bool has_gaps = dirty != all_of(part.pages);
    if (was_used && has_gaps && !store_.erase(in_file.address, in_file.bytes))
      dirty = all_of(part.pages);
  }
  error = write_pages(store_.disk_file(), part.pages, dirty, place.offset);
  const bool is_mapped = error == 0 && store_.map(part.pages, part.protection, place.offset);
  write_error_ = error;
  if (!is_mapped) return false;
  written_bytes_ += bytes_of(dirty);
  store_.note_written(place.offset, bytes_of(dirty));
  if (!reads_around_) advise(part.pages, MADV_RANDOM);
  if (takes_clean_pages_ && !is_in_place) store_.drop_cache(in_file.address, in_file.bytes);
  return true;
}

bool Freezer::has_replaced_file(Extent frame) noexcept {
  std::size_t replaced = 0;
  for (const Mapping& mapping : guard_.mappings_in(frame)) {
    const Extent part = mapping.pages.overlap(frame);
    if (mapping.is_shared || mapping.protection != kReadAndWrite) return false;
    if (!mapping.is_anonymous() && !is_frozen(mapping)) {
      const std::optional<PageStates> states = pagemap_.read(part);
      if (!states || states->dirty != all_of(part)) return false;
    }
    replaced += part.bytes;
  }
  return replaced == frame.bytes;
}

void Freezer::set_read_around(bool is_on) noexcept {
  reads_around_ = is_on;
  for (const Mapping& mapping : guard_.mappings()) {
    if (is_frozen(mapping)) advise(mapping.pages, is_on ? MADV_NORMAL : MADV_RANDOM);
  }
}

ReadAround::PartlyRead Freezer::estimate_partly_read() noexcept {
  constexpr std::size_t kMostLooks = 128;
  std::size_t frozen_bytes = 0;
  for (const Mapping& mapping : guard_.mappings())
    frozen_bytes += is_frozen(mapping) ? mapping.pages.bytes : 0;
  const std::size_t stride = frozen_bytes / kFrameBytes / kMostLooks + 1;
  ReadAround::PartlyRead sum;
  std::size_t count = 0;
  for (const Mapping& mapping : guard_.mappings()) {
    if (!is_frozen(mapping) || mapping.pages.bytes < kFrameBytes) continue;
    mapping.pages.for_each_frame([&](std::uintptr_t frame) {
      if (count++ % stride != 0) return;
      const Extent part = mapping.pages.overlap({frame, kFrameBytes});
      const std::optional<PageStates> states = pagemap_.read(part);
      const std::size_t resident = states ? bytes_of(states->clean | states->dirty) : 0;
      if (resident == 0 || resident == part.bytes) return;
      sum.bytes += stride * part.bytes;
      sum.resident_bytes += stride * resident;
    });
  }
  return sum;
}

std::size_t Freezer::count_clean_bytes(FileKind kind) noexcept {
  std::size_t sum = 0;
  for (const Mapping& mapping : guard_.mappings()) {
    if (mapping.is_anonymous() || is_frozen(mapping) ||
        may_unmap_clean(mapping) != (kind == FileKind::Counted))
      continue;
    const std::uintptr_t end = mapping.pages.end();
    for (std::uintptr_t at = mapping.pages.address; at < end;) {
      if (end - at > kFrameBytes) at = pagemap_.skip_absent({at, end - at}, /*wants_clean=*/true);
      const Extent part{at, std::min(kFrameBytes, end - at)};
      if (const std::optional<PageStates> states = pagemap_.read(part))
        sum += bytes_of(states->clean);
      at = part.end();
    }
  }
  return sum;
}

}  // namespace tenure::detail
