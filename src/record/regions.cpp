#include "record/regions.hpp"

#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <span>
#include <utility>

#include "base/clock.hpp"
#include "os/direct_mapping.hpp"

namespace tenure::detail::journal {

namespace {

bool is_middle_resident(Extent memory) noexcept {
  unsigned char state = 0;
  const std::uintptr_t page = align_down(memory.address + memory.bytes / 2, kernel_page_bytes());
  return syscall(SYS_mincore, page, 1L, &state) == 0 && state % 2 != 0;
}

/// Most of a vast region is untouched, and `memcmp` passes over that many times as fast.
std::size_t count_resident(std::span<const unsigned char> states) noexcept {
  const auto is_resident = [](unsigned char state) { return state % 2 != 0; };
  const bool are_alike = std::memcmp(states.data(), states.data() + 1, states.size() - 1) == 0;
  if (are_alike) return is_resident(states[0]) ? states.size() : 0;
  return std::ranges::count_if(states, is_resident);
}

}  // namespace

void Regions::doubt_unless_filled(std::uintptr_t address, const Region& region) {
  constexpr std::size_t kLeastDoubtedBytes = std::size_t{1} << 20;
  if (region.is_measured || region.charge.bytes < kLeastDoubtedBytes ||
      is_middle_resident({address, region.bytes}))
    return;
  doubtful_.insert(address);
  counts_.add_doubt(static_cast<std::ptrdiff_t>(region.charge.bytes));
}

bool Regions::end_doubt(std::uintptr_t address, const Region& region) noexcept {
  if (doubtful_.erase(address) == 0) return false;
  counts_.add_doubt(-static_cast<std::ptrdiff_t>(region.charge.bytes));
  return true;
}

void Regions::note_end(std::uintptr_t address, const Region& region,
                       std::uint64_t now_ms) noexcept {
  if (address == measured_region_) measured_bytes_ = resident_bytes_ = 0;
  if (end_doubt(address, region) && !is_middle_resident({address, region.bytes}))
    counts_.retract(region.charge.site, region.charge.bytes, region.made_ms, region.peak_number,
                    now_ms);
}

void Regions::add(Extent memory, const Charge& charge, std::uint64_t now_ms) {
  if (const std::optional<Charge> stale = take(memory.address, now_ms))
    counts_.replace(*stale, {}, now_ms);
  const Region region{memory.bytes, charge, now_ms, file_.header().peak_number};
  regions_[memory.address] = region;
  doubt_unless_filled(memory.address, region);
}

std::optional<Charge> Regions::take(std::uintptr_t address, std::uint64_t now_ms) noexcept {
  const auto taken = regions_.extract(address);
  if (!taken) return std::nullopt;
  note_end(address, taken.mapped(), now_ms);
  return taken.mapped().charge;
}

/// Each free can afford a few looks, and goes on where the last has stopped.
void Regions::confirm_filled(std::uint64_t now_ms) noexcept {
  constexpr std::size_t kMostLooks = 8;
  if (file_.header().live_bytes <= file_.header().peak_bytes) return;
  for (std::size_t looks = std::min(doubtful_.size(), kMostLooks); looks != 0; --looks) {
    const auto next = doubtful_.upper_bound(last_doubted_);
    last_doubted_ = next != doubtful_.end() ? *next : *doubtful_.begin();
    const Region& region = regions_.find(last_doubted_)->second;
    if (is_middle_resident({last_doubted_, region.bytes})) end_doubt(last_doubted_, region);
  }
  counts_.replace({}, {}, now_ms);
}

/// What is left of a region keeps its share of the count, until it is measured again.
Charge Regions::cut_out(Extent pages, std::uint64_t now_ms) {
  Charge cut;
  auto next = regions_.upper_bound(pages.address);
  if (next != regions_.begin()) --next;
  while (next != regions_.end() && next->first < pages.end()) {
    const Extent whole{next->first, next->second.bytes};
    const Region old = next++->second;
    const Extent lost = whole.overlap(pages);
    if (lost.bytes == 0 || file_.at<SiteRecord>(old.charge.site).kind != Kind::Mapping) continue;
    counts_.replace(std::exchange(cut, old.charge), {}, now_ms);
    regions_.erase(whole.address);
    note_end(whole.address, old, now_ms);
    for (const Extent rest : {Extent{whole.address, lost.address - whole.address},
                              Extent{lost.end(), whole.end() - lost.end()}}) {
      if (rest.bytes == 0) continue;
      const double share = static_cast<double>(rest.bytes) / static_cast<double>(whole.bytes);
      Region& part = regions_[rest.address] = old;
      part.bytes = rest.bytes;
      part.charge.blocks = std::exchange(cut.blocks, 0);
      part.charge.bytes = std::min(
          cut.bytes, static_cast<std::size_t>(share * static_cast<double>(old.charge.bytes)));
      cut.bytes -= part.charge.bytes;
      doubt_unless_filled(rest.address, part);
    }
  }
  return cut;
}

void Regions::settle(std::uintptr_t address, Region& region, std::size_t resident_bytes,
                     std::uint64_t now_ms, bool may_be_paged) noexcept {
  const Charge old = region.charge;
  resident_bytes = std::min(resident_bytes, region.bytes);
  end_doubt(address, region);
  if (resident_bytes < old.bytes && !region.is_measured && !may_be_paged)
    counts_.retract(old.site, old.bytes - resident_bytes, region.made_ms, region.peak_number,
                    now_ms);
  region.is_measured = true;
  region.charge.bytes = may_be_paged ? std::max(resident_bytes, old.bytes) : resident_bytes;
  counts_.replace(old, region.charge, now_ms);
}

void Regions::measure_some(std::uint64_t now_ms, bool may_be_paged) noexcept {
  constexpr Seconds kLongestTime{0.5e-3};
  // More is a reservation of addresses, which would keep all others waiting.
  constexpr std::size_t kMostMeasuredBytes = std::size_t{128} << 30;
  constexpr std::uint64_t kTimeToFillMs = 1000;
  const Seconds until = read_clock(CLOCK_MONOTONIC) + kLongestTime;
  for (auto next = regions_.lower_bound(measured_region_); next != regions_.end(); ++next) {
    if (std::exchange(measured_region_, next->first) != next->first)
      measured_bytes_ = resident_bytes_ = 0;
    Region& region = next->second;
    const bool counts_in_full = region.charge.bytes == region.bytes;
    if (counts_in_full && now_ms < region.made_ms + kTimeToFillMs) continue;
    const Extent pages = touched_pages({next->first, std::min(region.bytes, kMostMeasuredBytes)});
    while (measured_bytes_ < pages.bytes) {
      if (read_clock(CLOCK_MONOTONIC) > until) {
        // The rest of a vast region can take several more turns, and can only add to this.
        if (resident_bytes_ > region.charge.bytes)
          settle(next->first, region, resident_bytes_, now_ms, may_be_paged);
        return;
      }
      const std::size_t count =
          std::min(page_states_.size(), (pages.bytes - measured_bytes_) / kernel_page_bytes());
      const std::size_t bytes = count * kernel_page_bytes();
      if (syscall(SYS_mincore, pages.address + measured_bytes_, bytes, page_states_.data()) == 0)
        resident_bytes_ += kernel_page_bytes() * count_resident({page_states_.data(), count});
      measured_bytes_ += bytes;
    }
    settle(next->first, region, resident_bytes_, now_ms, may_be_paged);
  }
  measured_region_ = 0;
}

}  // namespace tenure::detail::journal
