#include "preload/core/arena_hints.hpp"

#include <link.h>

#include <algorithm>
#include <atomic>
#include <bit>

namespace tenure::preload {
namespace {

/// A hint about less would not be worth reading.
constexpr std::size_t kLeastBytesForAHint = std::size_t{64} << 20;

/// The totals of the large requests that are aligned, and of those whose size is also a power of
/// two, as an arena's regions are.
constinit std::atomic<std::size_t> aligned_bytes = 0;
constinit std::atomic<std::size_t> region_like_bytes = 0;

/// Whether the name of a loaded library's file starts so.
bool is_loaded(std::string_view prefix) noexcept {
  const auto has_prefix = [](dl_phdr_info* library, std::size_t /*size*/, void* wanted) {
    std::string_view name = library->dlpi_name;
    name.remove_prefix(name.rfind('/') + 1);
    return name.starts_with(*static_cast<std::string_view*>(wanted)) ? 1 : 0;
  };
  return dl_iterate_phdr(has_prefix, &prefix) != 0;
}

/// An arena asks for its memory once and recycles it, so its requests add up to about the peak. A
/// loop without one asks for many times that.
bool has_arena_grown(std::size_t workspace_peak) noexcept {
  return region_like_bytes >= std::max(kLeastBytesForAHint, workspace_peak / 4) &&
         aligned_bytes <= 2 * workspace_peak;
}

}  // namespace

void count_for_hints(const detail::Request& request) noexcept {
  if (request.bytes < kLeastBytesForAHint / 8 || request.alignment <= alignof(std::max_align_t)) {
    return;
  }
  aligned_bytes += request.bytes;
  if (std::has_single_bit(request.bytes)) region_like_bytes += request.bytes;
}

std::string_view arena_hint(std::size_t workspace_peak) noexcept {
  const bool is_onnxruntimes =
      has_arena_grown(workspace_peak) &&
      (is_loaded("onnxruntime_pybind11_state") || is_loaded("libonnxruntime.so"));
  if (!is_onnxruntimes) return {};
  return "ONNX Runtime's arena kept its memory out of reach: set enable_cpu_mem_arena to False in "
         "the session's options";
}

}  // namespace tenure::preload
