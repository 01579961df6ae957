#include "remap/remap_guard.hpp"

#include <cstring>
#include <new>
#include <optional>

#include "device/host_region.hpp"
#include "os/direct_mapping.hpp"
#include "remap/frozen_memory.hpp"

namespace tenure::detail {

/// The kernel refuses harmless calls on them:
/// the first on a device's memory and on the state of `getrandom`, which a fork must wipe, and the
/// second on locked pages.
bool is_ordinary(Extent pages) noexcept {
  return advise(pages, MADV_DODUMP) &&
         syscall(SYS_msync, pages.address, pages.bytes, MS_ASYNC | MS_INVALIDATE) == 0;
}

RemapGuard::RemapGuard(const RemapRules& rules) : rules_(rules), mapping_buffer_(1024) {
  expect_replaced_pages();
}

ThreadStop::Outcome RemapGuard::stop_threads(const std::function<void()>& work,
                                             std::initializer_list<Extent> written) noexcept {
  bool is_prepared = false;
  const auto prepare_and_work = [&]() noexcept {
    try {
      gather_untouchable(written);
    } catch (const std::bad_alloc&) {
      return;
    }
    if (!list_mappings()) return;
    is_prepared = true;
    review_frozen(listed_);
    work();
  };
  const ThreadStop::Outcome outcome = stop_.run(std::ref(prepare_and_work));
  return outcome == ThreadStop::Outcome::Done && !is_prepared ? ThreadStop::Outcome::Failed
                                                              : outcome;
}

void RemapGuard::gather_untouchable(std::initializer_list<Extent> written) {
  const OwnVector<Extent>& in_use = stop_.memory_in_use();
  untouchable_.assign(in_use.begin(), in_use.end());
  untouchable_.insert(untouchable_.end(), written);
  untouchable_.push_back({address_of(this), sizeof *this});
  rules_.list_held(untouchable_);
  std::ranges::sort(untouchable_, {}, &Extent::address);
  std::size_t count = 0;
  for (const Extent memory : untouchable_) {
    if (memory.bytes == 0 || memory.address >= kAllAddresses.bytes) continue;
    const Extent pages = touched_pages({memory.address, std::min(memory.bytes, kMaxBytes)});
    if (count != 0 && pages.address <= untouchable_[count - 1].end()) {
      Extent& last = untouchable_[count - 1];
      last.bytes = std::max(last.end(), pages.end()) - last.address;
    } else {
      untouchable_[count++] = pages;
    }
  }
  untouchable_.resize(count);
}

bool RemapGuard::list_mappings() noexcept try {
  for (listed_ = {};; mapping_buffer_.resize(4 * mapping_buffer_.size())) {
    const std::optional<std::size_t> count = maps_.list(kAllAddresses, mapping_buffer_);
    if (!count) return false;
    if (*count == mapping_buffer_.size()) continue;
    listed_ = std::span(mapping_buffer_).first(*count);
    return true;
  }
} catch (const std::bad_alloc&) {
  return false;
}

std::span<const Mapping> RemapGuard::mappings_in(Extent range) const noexcept {
  const auto first = std::ranges::partition_point(
      listed_, [&](const Mapping& mapping) { return mapping.pages.end() <= range.address; });
  const auto end = std::partition_point(first, listed_.end(), [&](const Mapping& mapping) {
    return mapping.pages.address < range.end();
  });
  return {first, end};
}

bool RemapGuard::may_replace(Extent pages) const noexcept {
  bool is_off_limits = false;
  pages.for_each_frame([&](std::uintptr_t frame) { is_off_limits |= rules_.is_off_limits(frame); });
  std::size_t bytes = 0;
  for (const Mapping& mapping : mappings_in(pages)) {
    if (mapping.is_shared || mapping.protection != kReadAndWrite ||
        !(mapping.is_anonymous() || is_replaced(mapping)))
      return false;
    for_each_touchable_part(mapping.within(pages),
                            [&](const Mapping& part) { bytes += part.pages.bytes; });
  }
  return !is_off_limits && bytes == pages.bytes && is_ordinary(pages);
}

bool RemapGuard::thaw(Extent pages, bool only_copies) const noexcept {
  bool is_thawed = true;
  for (const Mapping& mapping : mappings_in(pages)) {
    if (!(only_copies ? mapping.is_copy : is_replaced(mapping))) continue;
    for_each_touchable_part(mapping.within(pages), [&](const Mapping& part) {
      const Extent copy{map_private({0, part.pages.bytes}, kReadAndWrite, 0), part.pages.bytes};
      if (copy.address == 0 || !protect(part.pages, part.protection | PROT_READ)) {
        is_thawed = false;
        return;
      }
      std::memcpy(pointer_to(copy.address), pointer_to(part.pages.address), copy.bytes);
      is_thawed &=
          protect(copy, part.protection) &&
          move_pages(pointer_to(copy.address), copy.bytes, pointer_to(part.pages.address), 0);
    });
  }
  return is_thawed;
}

}  // namespace tenure::detail
