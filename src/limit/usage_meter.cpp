#include "limit/usage_meter.hpp"

#include <algorithm>
#include <utility>

#include "limit/tuning.hpp"

namespace tenure::detail {

MemoryLimit::MemoryStatus UsageMeter::measure(Seconds now) noexcept {
  status_ = status_file_.read();
  corrections_.data_bytes = std::min(corrections_.data_bytes, status_.file_bytes);
  return limit_.measure(status_, corrections_, now);
}

void UsageMeter::note_fork(bool is_child) noexcept {
  may_share_ = !limit_.is_kept_by_kernel();
  if (is_child && may_share_) corrections_.inherited_bytes = status_file_.read().anonymous_bytes;
}

void UsageMeter::note_faults(std::size_t total) noexcept {
  const std::size_t copied = (total - std::exchange(faults_, total)) * kernel_page_bytes();
  corrections_.inherited_bytes -= std::min(corrections_.inherited_bytes, copied);
}

void UsageMeter::recount_inherited() noexcept {
  if (!may_share_) return;
  inherited_counts_.run_if_due(
      [&] {
        corrections_.inherited_bytes = rollup_file_.others_share();
        may_share_ = corrections_.inherited_bytes >= kFrameBytes;
      },
      limit_tuning::kTimesCostOfCount);
}

void UsageMeter::recount_files(Freezer& freezer, bool has_company) noexcept {
  if (limit_.is_kept_by_kernel()) return;
  const std::size_t other = freezer.count_clean_bytes(Freezer::FileKind::Other);
  corrections_.data_bytes = other - std::min(other, status_file_.read().shared_bytes);
  if (!has_company) return;
  library_counts_.run_if_due(
      [&] { corrections_.library_bytes = freezer.count_clean_bytes(Freezer::FileKind::Counted); },
      limit_tuning::kTimesCostOfCount);
}

void UsageMeter::note_immovable(bool is_all) noexcept {
  const std::size_t files = limit_.is_kept_by_kernel() ? 0 : status_.file_bytes;
  corrections_.immovable_bytes =
      is_all ? status_.anonymous_bytes + files - corrections_.data_bytes : 0;
}

void UsageMeter::open_files() noexcept {
  status_file_.keep_open();
  if (!limit_.is_kept_by_kernel()) rollup_file_.keep_open();
  limit_.open_files();
}

void UsageMeter::forget_in_child() noexcept {
  status_file_.forget_in_child();
  rollup_file_.forget_in_child();
}

}  // namespace tenure::detail
