#include "player.hpp"

#include <tenure/tenure.hpp>

#include <sys/mman.h>
#include <sys/syscall.h>

#include <algorithm>
#include <chrono>
#include <optional>

#include "support/kernel.hpp"
#include "support/restrictions.hpp"

namespace replay {
namespace {

namespace kernel = tenure::test;
using Clock = std::chrono::steady_clock;

constexpr std::size_t kTouchStride = 4096;

/// Visits a byte in each page of a block, and its last byte.
template <class Visit>
void for_each_mark(unsigned char* block, const Event& event, Visit visit) {
  const auto mark = [&](std::size_t at) {
    visit(block[at], static_cast<unsigned char>(1 + (event.block + at / kTouchStride) % 251));
  };
  for (std::size_t at = 0; at < event.bytes; at += kTouchStride) mark(at);
  mark(event.bytes - 1);
}

/// Null for a malloc.
std::optional<tenure::Workspace> set_up(Setup setup, std::size_t floor) {
  tenure::WorkspaceConfiguration configuration;
  switch (setup) {
    case Setup::Malloc:
      return std::nullopt;
    case Setup::Tenure:
      break;
    case Setup::NoHugePages:
      kernel::disable_huge_pages();
      break;
    case Setup::NoMoves:
      kernel::refuse_system_call(SYS_mremap, EINVAL);
      break;
    case Setup::AddressLimit:
      kernel::set_limit(RLIMIT_AS, kernel::mapped_bytes() + 2 * floor + (std::size_t{64} << 20));
      break;
    case Setup::MappedFile:
      configuration.location = tenure::LocationPolicy::Mmap;
      break;
  }
  return tenure::Workspace("replay", configuration);
}

struct Counters {
  explicit Counters(const std::optional<tenure::Workspace>& workspace)
      : stats(workspace ? workspace->stats() : tenure::WorkspaceStats()) {}

  [[nodiscard]] std::size_t pages_changed() const {
    return stats.pages_moved + stats.pages_committed + stats.pages_released;
  }

  tenure::WorkspaceStats stats;
  std::size_t faults = kernel::page_faults();
  // The kernel counts these only for the whole machine, which is one reason to keep it idle.
  std::size_t huge_faults = kernel::proc_value("/proc/vmstat", "thp_fault_alloc");
};

void play(const Event& event, unsigned char*& block, std::optional<tenure::Workspace>& workspace) {
  if (event.kind == Event::Kind::Allocate) {
    void* memory = nullptr;
    if (workspace) {
      memory = workspace->allocate(event.bytes);
    } else if (posix_memalign(&memory, 64, event.bytes) != 0) {
      throw std::bad_alloc();
    }
    block = static_cast<unsigned char*>(memory);
    for_each_mark(block, event, [](unsigned char& byte, unsigned char mark) { byte = mark; });
    return;
  }
  for_each_mark(block, event, [&](unsigned char byte, unsigned char mark) {
    if (byte != mark) throw std::runtime_error("block " + std::to_string(event.block) + " changed");
  });
  workspace ? tenure::deallocate(block) : std::free(block);
}

}  // namespace

void* map(std::size_t bytes, int file) {
  void* const memory =
      mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
           MAP_POPULATE | (file < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED), file, 0);
  kernel::check_call(memory == MAP_FAILED ? -1 : 0, "mmap");
  return memory;
}

Measurement measure(const ScriptView& script, Setup setup) {
  std::size_t block_count = 0;
  for (const Event& event : script.events)
    block_count = std::max<std::size_t>(block_count, event.block + 1);
  auto* const blocks = static_cast<unsigned char**>(map(block_count * sizeof(void*), -1));

  kernel::reset_peak_resident();
  const auto baseline = static_cast<double>(kernel::resident_bytes());
  const auto peak = [&] { return static_cast<double>(kernel::peak_resident_bytes()) - baseline; };
  std::optional<tenure::Workspace> workspace = set_up(setup, script.floor);

  Measurement result;
  Counters half_way(workspace);
  Clock::time_point half_time;
  std::size_t cycle = 0;
  tenure::Scope scope;
  for (const Event& event : script.events) {
    if (event.kind != Event::Kind::BeginCycle) {
      play(event, blocks[event.block], workspace);
      continue;
    }
    scope.close();
    if (cycle++ == script.cycles / 2) {
      result.peak_bytes = peak();
      kernel::reset_peak_resident();
      half_way = Counters(workspace);
      half_time = Clock::now();
    }
    if (workspace) scope = workspace->enter();
  }
  scope.close();
  const std::chrono::duration<double> elapsed = Clock::now() - half_time;
  const Counters end(workspace);

  const std::size_t late_cycles = script.cycles - script.cycles / 2;
  const auto per_cycle = [&](auto total) {
    return static_cast<double>(total) / static_cast<double>(late_cycles);
  };
  const std::size_t faults = end.faults - half_way.faults;
  const std::size_t huge_faults = std::min(faults, end.huge_faults - half_way.huge_faults);
  result.late_peak_bytes = peak();
  result.peak_bytes = std::max(result.peak_bytes, result.late_peak_bytes);
  result.faults = per_cycle(faults);
  result.committed_bytes = per_cycle(huge_faults * tenure::WorkspaceStats::kPageBytes +
                                     (faults - huge_faults) * sysconf(_SC_PAGESIZE));
  result.seconds = per_cycle(elapsed.count());
  result.pages_changed = per_cycle(end.pages_changed() - half_way.pages_changed());
  result.span_bytes = static_cast<double>(end.stats.capacity_bytes);
  result.plans = static_cast<double>(end.stats.planning.plans);
  return result;
}

}  // namespace replay
