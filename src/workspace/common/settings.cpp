#include "workspace/common/settings.hpp"

#include <tenure/base/bytes.hpp>
#include <tenure/base/errors.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdlib>
#include <stdexcept>
#include <utility>

#include "base/align.hpp"
#include "base/hard_limit.hpp"
#include "device/cuda/device.hpp"
#include "device/heap_buffer.hpp"
#include "workspace/recording/recorder.hpp"

namespace tenure::detail {
namespace {

DebugMode debug_mode_from_environment() {
  const char* const name = std::getenv("TENURE_DEBUG");
  if (name == nullptr || *name == '\0') return DebugMode::Disabled;
  try {
    return enum_from_name<DebugMode>(name);
  } catch (const std::invalid_argument& error) {
    throw std::invalid_argument(fmt::format("TENURE_DEBUG: {}", error.what()));
  }
}

bool is_adaptive_in_ram(const WorkspaceConfiguration& config) {
  return std::holds_alternative<AdaptiveOptions>(config.placement) &&
         config.location == LocationPolicy::Ram && config.context->type() == DeviceType::Cpu;
}

/// Each of these returns what is wrong and how to mend it, or null.
const char* location_problem(const WorkspaceConfiguration& config) {
  if (config.location == LocationPolicy::Mmap) {
    if (!config.file.empty() && config.debug != DebugMode::Disabled) {
      return "a debug mode would neither read nor write `file`; leave one of them unset";
    }
    return config.context->type() == DeviceType::Cpu
               ? nullptr
               : "LocationPolicy::Mmap needs a cpu context; change `context` or `location`";
  }
  if (!config.file.empty())
    return "`file` has no use in RAM; set `location` to LocationPolicy::Mmap";
  if (!config.directory.empty() && config.ram_budget == 0) {
    return "`directory` has no use in RAM; set `ram_budget`, or `location` to LocationPolicy::Mmap";
  }
  return nullptr;
}

const char* budget_problem(const WorkspaceConfiguration& config) {
  if (config.ram_budget == 0) return nullptr;
  if (!is_adaptive_in_ram(config)) {
    return "`ram_budget` needs an adaptive workspace in RAM, on a cpu context; leave `placement`, "
           "`location` and `context` as they are by default";
  }
  return config.ram_budget < kFrameBytes
             ? "`ram_budget` is below one page of 2 MiB; it counts bytes, so raise it"
             : nullptr;
}

const char* keep_warm_problem(const WorkspaceConfiguration& config) {
  if (!config.keep_warm) return nullptr;
  if (!(config.keep_warm->count() >= 0)) {
    return "`keep_warm` is negative or not a number; give seconds, or leave it unset to learn them";
  }
  return is_adaptive_in_ram(config) || std::isinf(config.keep_warm->count())
             ? nullptr
             : "only an adaptive workspace in RAM, on a cpu context, releases pages by the clock; "
               "leave `keep_warm` unset, and call trim() instead";
}

const char* bump_problem(const BumpOptions& bump) {
  if (!std::isfinite(bump.overallocation) || bump.overallocation < 0) {
    return "`overallocation` is negative or not finite; give a fraction such as 0.3";
  }
  if (std::max(bump.initial_bytes, bump.min_bytes) > kMaxBytes) {
    return "`initial_bytes` or `min_bytes` is beyond any machine; check that neither is negative";
  }
  if (bump.max_bytes != 0 && bump.min_bytes > bump.max_bytes) {
    return "`min_bytes` is above `max_bytes`; lower the one or raise the other";
  }
  if (bump.reset == ResetPolicy::EndOfBuffer && bump.allocation == AllocationPolicy::Overallocate &&
      bump.overallocation < 1) {
    return "a ring's margin must hold a whole cycle; set `overallocation` to 1 or more, or use "
           "AllocationPolicy::Strict";
  }
  return nullptr;
}

const char* mapped_bump_problem(const BumpOptions& bump, const std::filesystem::path& file) {
  if (bump.learning != LearningPolicy::Never) {
    return "a bump workspace in a mapped file cannot learn its size; set `learning` to "
           "LearningPolicy::Never, or use the adaptive placement";
  }
  std::error_code unreadable;
  if (bump.initial_bytes == 0 &&
      (std::filesystem::file_size(file, unreadable) == 0 || unreadable)) {
    return "a bump workspace in a new or empty file has no size; set `initial_bytes`";
  }
  return nullptr;
}

}  // namespace

Settings::Settings(std::string workspace_name, const WorkspaceConfiguration& requested)
    : name(std::move(workspace_name)), configuration(requested) {
  if (!configuration.context) configuration.context = Context::current();
  if (configuration.debug == DebugMode::Disabled && configuration.file.empty()) {
    configuration.debug = debug_mode_from_environment();
  }

  check_alignment(configuration.alignment);
  if (configuration.context->type() == DeviceType::Gpu) {
    configuration.alignment = std::max(configuration.alignment, kGpuAlignment);
  }
  const char* problem = location_problem(configuration);
  if (problem == nullptr) problem = budget_problem(configuration);
  if (problem == nullptr) problem = keep_warm_problem(configuration);
  if (const auto* const bump = std::get_if<BumpOptions>(&configuration.placement)) {
    if (problem == nullptr) problem = bump_problem(*bump);
    if (problem == nullptr && configuration.location == LocationPolicy::Mmap) {
      problem = mapped_bump_problem(*bump, configuration.file);
    }
  }
  if (problem != nullptr) throw std::invalid_argument(describe(problem));
  is_from_driver = cuda::is_from_driver(*configuration.context);
  is_in_private_ram = configuration.location == LocationPolicy::Ram &&
                      configuration.context->type() != DeviceType::CpuShared && !is_from_driver;
  if (configuration.record) recorder = std::make_shared<Recorder>();
}

std::unique_ptr<Backing> Settings::open_backing() const {
  if (configuration.location == LocationPolicy::Mmap) {
    return configuration.file.empty()
               ? nameless_file_backing(configuration.directory)
               : named_file_backing(configuration.file, configuration.directory);
  }
  return backing_of(*configuration.context);
}

[[gnu::noinline]] void Settings::check_alignment(std::size_t alignment) const {
  if (std::has_single_bit(alignment) && alignment <= kFrameBytes) return;
  throw std::invalid_argument(describe(
      fmt::format("{} is not a valid alignment; use a power of two up to 2 MiB", alignment)));
}

std::string Settings::describe(std::string_view problem) const {
  return fmt::format("workspace '{}': {}", name, problem);
}

void Settings::throw_over_limit(std::size_t bytes, std::size_t live_bytes,
                                std::string_view detail) const {
  const std::size_t limit = configuration.limit_bytes;
  throw HardLimit(describe(fmt::format(
      "cannot allocate {} bytes ({}) with {} live and a limit of {} bytes ({}){}{}; free some "
      "blocks, or raise `limit_bytes`",
      bytes, format_bytes(bytes), format_bytes(live_bytes), limit, format_bytes(limit),
      detail.empty() ? "" : ", and ", detail)));
}

[[gnu::noinline]] void Settings::throw_beyond_any_machine(std::size_t bytes) const {
  throw HardLimit(describe(fmt::format(
      "cannot allocate {} bytes ({}), which no machine has; check that the size is not negative",
      bytes, format_bytes(bytes))));
}

}  // namespace tenure::detail
