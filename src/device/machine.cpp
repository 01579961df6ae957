#include "device/machine.hpp"

#include <tenure/base/bytes.hpp>

#include <fmt/format.h>
#include <sys/prctl.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <string_view>

#include "base/align.hpp"
#include "base/hard_limit.hpp"
#include "device/kernel_file.hpp"

namespace tenure::detail {
namespace {

std::size_t read_setting(const char* path, std::size_t otherwise) noexcept {
  std::array<char, 32> buffer{};
  return number_in(read_kernel_file(path, buffer), "", otherwise);
}

}  // namespace

void check_machine_has(std::size_t bytes) {
  if (bytes <= 16 * kFrameBytes) return;  // not worth a system call
  struct sysinfo machine {};
  if (sysinfo(&machine) != 0) return;
  const std::size_t total = (machine.totalram + machine.totalswap) * machine.mem_unit;
  if (bytes > total) {
    throw HardLimit(
        fmt::format("cannot allocate {} on a machine with {} of RAM and swap; ask for less, or "
                    "use LocationPolicy::Mmap",
                    format_bytes(bytes), format_bytes(total)));
  }
}

bool is_denied_huge_pages() noexcept { return prctl(PR_GET_THP_DISABLE, 0, 0, 0, 0) == 1; }

HugePages huge_page_setting() noexcept {
  return is_denied_huge_pages() ? HugePages::Never : huge_page_setting_of_machine();
}

HugePages huge_page_setting_of_machine() noexcept {
  // A larger huge page would make one touch commit far more than a workspace counts.
  if (read_setting("/sys/kernel/mm/transparent_hugepage/hpage_pmd_size", 0) != kFrameBytes) {
    return HugePages::Never;
  }
  std::array<char, 64> buffer{};
  const std::string_view modes =
      read_kernel_file("/sys/kernel/mm/transparent_hugepage/enabled", buffer);
  const auto is_chosen = [&](std::string_view mode) { return modes.find(mode) != modes.npos; };
  return is_chosen("[always]")    ? HugePages::Always
         : is_chosen("[madvise]") ? HugePages::OnRequest
                                  : HugePages::Never;
}

std::size_t max_mappings() {
  constexpr std::size_t kKernelDefault = 65530;
  return read_setting("/proc/sys/vm/max_map_count", kKernelDefault);
}

ProcessMemory process_memory() noexcept {
  std::array<char, 4096> buffer{};
  const std::string_view status = read_kernel_file("/proc/thread-self/status", buffer);
  const auto bytes = [&](std::string_view key) { return 1024 * number_in(status, key, 0); };
  return {bytes("\nRssAnon:"), bytes("\nRssFile:"), bytes("\nRssShmem:"), bytes("\nVmHWM:")};
}

std::size_t anonymous_resident_bytes() noexcept {
  std::array<char, 128> buffer{};
  const ResidentMemory resident = parse_statm(read_kernel_file("/proc/self/statm", buffer));
  return resident.bytes - resident.mapped_bytes;
}

ResidentMemory parse_statm(std::string_view fields) noexcept {
  const auto next_field = [&] {
    fields.remove_prefix(std::min(fields.find(' '), fields.size() - 1) + 1);
    return number_in(fields, "", 0);
  };
  if (fields.empty()) return {};
  const std::size_t page_bytes = kernel_page_bytes();
  const std::size_t resident_pages = next_field();
  return {resident_pages * page_bytes, std::min(next_field(), resident_pages) * page_bytes};
}

}  // namespace tenure::detail
