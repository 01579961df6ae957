#include "preload/arena_hints.hpp"

#include <array>
#include <atomic>
#include <cstdint>
#include <cstdlib>

#include "base/align.hpp"
#include "preload/loaded_object.hpp"

namespace tenure::preload {
namespace {

/// A hint about less would not be worth reading.
constexpr std::size_t kLeastBytesForAHint = std::size_t{64} << 20;

struct CallerTotal {
  std::atomic<const void*> caller = nullptr;
  std::atomic<std::size_t> bytes = 0;
};
/// A hash table. A caller that finds no room near its place is not counted.
constinit std::array<CallerTotal, 1024> caller_totals;

struct ArenaOnMalloc {
  std::string_view library;
  std::string_view hint;
};

constexpr std::string_view kOnnxRuntimeHint =
    "ONNX Runtime's arena kept its memory out of reach: set enable_cpu_mem_arena to False in the "
    "session's options";

constexpr auto kArenasOnMalloc = std::to_array<ArenaOnMalloc>(
    {{"onnxruntime_pybind11_state", kOnnxRuntimeHint},
     {"libonnxruntime.so", kOnnxRuntimeHint},
     {"libtensorflow_framework.so",
      "TensorFlow's arena kept its memory out of reach: set TF_USE_SYSTEM_ALLOCATOR=1"}});

std::size_t bytes_requested_by(const LoadedObject& library) noexcept {
  std::size_t bytes = 0;
  for (const CallerTotal& total : caller_totals) {
    if (library.contains(total.caller.load())) bytes += total.bytes;
  }
  return bytes;
}

/// An arena asks for its memory once and recycles it, so all of its requests add up to no more than
/// the peak. Without one, a framework asks for many times that.
bool has_kept_an_arena(const LoadedObject& library, std::size_t workspace_peak) noexcept {
  const std::size_t bytes = bytes_requested_by(library);
  return bytes >= kLeastBytesForAHint && bytes >= workspace_peak / 4 && bytes <= 2 * workspace_peak;
}

/// Arrow has a malloc of its own, so all that shows is memory that we did not serve.
bool may_have_been_arrows(std::size_t workspace_peak, std::size_t process_peak) noexcept {
  const char* const pool = std::getenv("ARROW_DEFAULT_MEMORY_POOL");
  return (pool == nullptr || pool != std::string_view("system")) &&
         process_peak >= 2 * workspace_peak + kLeastBytesForAHint &&
         !LoadedObject::named("libarrow.so").segments.empty();
}

}  // namespace

void count_for_hints(std::size_t bytes, const void* caller) noexcept {
  constexpr std::size_t kMostProbes = 16;
  const std::size_t place = detail::address_of(caller) % 1021;
  for (std::size_t probe = 0; probe < kMostProbes; ++probe) {
    CallerTotal& total = caller_totals[(place + probe) % caller_totals.size()];
    const void* known = total.caller.load(std::memory_order_relaxed);
    if (known == nullptr && total.caller.compare_exchange_strong(known, caller)) known = caller;
    if (known != caller) continue;
    total.bytes.fetch_add(bytes, std::memory_order_relaxed);
    return;
  }
}

std::string_view arena_hint(std::size_t workspace_peak, std::size_t process_peak) noexcept {
  if (process_peak < kLeastBytesForAHint) return {};
  for (const auto& [library, hint] : kArenasOnMalloc) {
    if (has_kept_an_arena(LoadedObject::named(library), workspace_peak)) return hint;
  }
  if (!may_have_been_arrows(workspace_peak, process_peak)) return {};
  return "most of that was out of reach: if it was Arrow's, set ARROW_DEFAULT_MEMORY_POOL=system";
}

}  // namespace tenure::preload
