#include "report/allocator_findings.hpp"

#include <tenure/base/bytes.hpp>

#include <fmt/format.h>

#include <algorithm>

namespace tenure::detail {
namespace {

constexpr const char* kExpandableSegments = "`PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True`";

/// The allocator takes memory in segments of up to 20 MiB, so this much is only their rounding.
constexpr std::size_t kSegmentRoundingBytes = std::size_t{40} << 20;

Finding judge_failure(const AllocatorFigures& figures) {
  const std::size_t reserved = figures.reserved_at_failure_bytes;
  const std::size_t unused = reserved - std::min(reserved, figures.live_at_failure_bytes);
  const std::size_t available = unused + figures.free_at_failure_bytes;
  std::string detail = fmt::format(
      "The device had {} free. PyTorch had reserved {}, of which {} was live and {} was not. ",
      format_bytes(figures.free_at_failure_bytes), format_bytes(reserved),
      format_bytes(figures.live_at_failure_bytes), format_bytes(unused));
  if (figures.failed_bytes > available) {
    detail += fmt::format(
        "Even with no fragmentation, {} would be missing: use smaller or shorter-lived tensors, "
        "or see whether other processes hold the device's memory.",
        format_bytes(figures.failed_bytes - available));
  } else if (figures.failed_bytes + kSegmentRoundingBytes <= figures.free_at_failure_bytes) {
    detail +=
        "The device had room, so look for a limit on the process, such as "
        "`set_per_process_memory_fraction`.";
  } else {
    detail += fmt::format("That is enough in sum, but not in one piece: try {}, if it is not set.",
                          kExpandableSegments);
  }
  if (figures.failures > 1) {
    detail += fmt::format(" This is the last of {} failures.", figures.failures);
  }
  return {"out_of_memory", Finding::Tone::Warning,
          fmt::format("PyTorch ran out of memory when asked for {}{}{}.",
                      format_bytes(figures.failed_bytes), figures.failed_line.empty() ? "" : " at ",
                      figures.failed_line),
          std::move(detail)};
}

Finding judge_reserved(const AllocatorFigures& figures, std::size_t floor) {
  const std::size_t reserved = figures.reserved_bytes;
  std::string headline = fmt::format("PyTorch reserved {} for a floor of {}.",
                                     format_bytes(reserved), format_bytes(floor));
  if (reserved <= floor + floor / 10 + kSegmentRoundingBytes) {
    return {"reserved", Finding::Tone::Good, std::move(headline),
            "Little is lost to its cache and to fragmentation."};
  }
  return {"reserved", Finding::Tone::Note, std::move(headline),
          fmt::format("The other {} is fragmentation, or is cached from a higher peak before the "
                      "trace began. {} lessens the first, and `torch.cuda.empty_cache()` gives "
                      "back the second.",
                      format_bytes(reserved - floor), kExpandableSegments)};
}

}  // namespace

std::vector<Finding> judge_allocator(const AllocatorFigures& figures, std::size_t floor_bytes) {
  std::vector<Finding> findings;
  if (figures.failures != 0) findings.push_back(judge_failure(figures));
  if (figures.lacks_history != 0) {
    findings.push_back(
        {"history", Finding::Tone::Note,
         "The snapshot has no history, so its peak is only what was live at that moment.",
         "Call `torch.cuda.memory._record_memory_history()` before the work, to see the real peak, "
         "what grows, and the line that made each block."});
  }
  if (figures.reserved_bytes != 0) findings.push_back(judge_reserved(figures, floor_bytes));
  return findings;
}

}  // namespace tenure::detail
