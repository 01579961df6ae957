#pragma once

#include <ucontext.h>

#include <csignal>
#include <cstddef>
#include <cstdint>
#include <cstring>

namespace tenure::detail {

/// Whether the processor says that the access behind a SIGSEGV was a write. It need not say so: on
/// AArch64, an atomic change of memory that cannot even be read counts as a read.
inline bool is_known_as_write([[maybe_unused]] const ucontext_t& context) noexcept {
#if defined(__x86_64__)
  return (context.uc_mcontext.gregs[REG_ERR] & 2) != 0;
#elif defined(__aarch64__)
  // The kernel leaves a list of records after the registers, and one of them has the syndrome.
  const auto& records = context.uc_mcontext.__reserved;
  esr_context record{};
  for (std::size_t at = 0; at + sizeof record <= sizeof records; at += record.head.size) {
    std::memcpy(&record, records + at, sizeof record);
    if (record.head.size == 0) break;
    if (record.head.magic != ESR_MAGIC) continue;
    constexpr std::uint64_t kDataAbort = 0x24;
    constexpr std::uint64_t kIsWrite = 1U << 6;
    constexpr std::uint64_t kIsCacheMaintenance = 1U << 8;  // which is reported as a write
    return (record.esr >> 26 & 0x3F) == kDataAbort &&
           (record.esr & (kIsWrite | kIsCacheMaintenance)) == kIsWrite;
  }
  return false;
#else
  return false;
#endif
}

}  // namespace tenure::detail
