#include "record/site_counts.hpp"

#include <algorithm>

namespace tenure::detail::journal {

SiteRecord& SiteCounts::saved_site(Id id) noexcept {
  auto& site = file_.at<SiteRecord>(id);
  site.saved = site.at_peak(file_.header());
  site.saved_peak_number = file_.header().peak_number;
  return site;
}

void SiteCounts::change(Id id, std::int64_t bytes, std::int64_t blocks,
                        std::uint64_t now_ms) noexcept {
  if (id == 0) return;
  SiteRecord& site = saved_site(id);
  site.floors.change(now_ms, in_kibibytes(site.live.bytes), in_kibibytes(site.live.bytes + bytes));
  site.live.bytes += bytes;
  site.live.blocks += blocks;
  file_.header().live_bytes += bytes;
  live_bytes_[static_cast<std::size_t>(site.kind)] += bytes;
}

void SiteCounts::replace(const Charge& old, const Charge& made, std::uint64_t now_ms) noexcept {
  change(made.site, static_cast<std::int64_t>(made.bytes), made.blocks, now_ms);
  change(old.site, -static_cast<std::int64_t>(old.bytes), -std::int64_t{old.blocks}, now_ms);
  Header& header = file_.header();
  header.updated_ms = std::max(header.updated_ms, now_ms);
  const std::size_t certain = less(header.live_bytes, doubtful_bytes_);
  if (certain <= header.peak_bytes) return;
  header.peak_bytes = certain;
  ++header.peak_number;
}

void SiteCounts::note_length(Id id, std::size_t bytes) noexcept {
  auto& site = file_.at<SiteRecord>(id);
  if (bytes <= site.longest_block_bytes) return;
  if (site.first_block_bytes == 0) site.first_block_bytes = bytes;
  site.longest_block_bytes = bytes;
  ++site.lengthenings;
}

void SiteCounts::retract(Id id, std::size_t bytes, std::uint64_t since_ms, std::uint64_t since_peak,
                         std::uint64_t now_ms) noexcept {
  SiteRecord& site = saved_site(id);
  if (since_peak < file_.header().peak_number) site.saved.bytes = less(site.saved.bytes, bytes);
  site.floors.advance(now_ms, in_kibibytes(site.live.bytes));
  for (std::size_t window = since_ms / site.floors.window_ms() + 1; window < site.floors.count;
       ++window) {
    Kibibytes& floor = site.floors.values[window];
    floor -= std::min(floor, in_kibibytes(bytes));
  }
}

}  // namespace tenure::detail::journal
