#include "device/guard/guarded_buffer.hpp"

#include <tenure/base/bytes.hpp>
#include <tenure/base/errors.hpp>

#include <fmt/format.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "base/align.hpp"
#include "device/guard/guard_log.hpp"
#include "device/machine.hpp"

namespace tenure::detail {
namespace {

/// On each side. A multiple of every page size, and wide enough to stop a step of one row.
constexpr std::size_t kGuardBytes = std::size_t{64} << 10;
/// No small integer or usual float is made of it.
constexpr std::byte kPattern{0xFD};

void* map_inaccessible(void* address, std::size_t bytes, int flags) noexcept {
  return mmap(address, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | flags, -1,
              0);
}

[[noreturn]] void throw_unguardable(std::size_t bytes) {
  throw OutOfMemory(
      fmt::format("cannot guard a block of {}, because each live one takes two of the process's {} "
                  "mappings; free some blocks, or raise vm.max_map_count or `ulimit -v`",
                  format_bytes(bytes), max_mappings()));
}

}  // namespace

GuardedBuffer::GuardedBuffer(std::string_view workspace_name, Context context, std::size_t bytes,
                             std::size_t alignment) {
  check_machine_has(bytes);
  const std::size_t page = kernel_page_bytes();
  const std::size_t length = align_up(bytes, page);
  const std::size_t total = length + 2 * kGuardBytes + (alignment > page ? alignment : 0);
  void* const mapping = map_inaccessible(nullptr, total, 0);
  if (mapping == MAP_FAILED) throw_unguardable(bytes);
  reserved_ = {static_cast<std::byte*>(mapping), total};
  const std::uintptr_t first = align_up(address_of(mapping) + kGuardBytes, alignment);
  accessible_ = {pointer_to(first), length};
  block_ = {pointer_to(align_down(first + length - bytes, alignment)), bytes};

  try {
    const int sharing = context.type() == DeviceType::CpuShared ? MAP_SHARED : MAP_PRIVATE;
    if (mmap(accessible_.data(), length, PROT_READ | PROT_WRITE,
             sharing | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == MAP_FAILED) {
      throw_unguardable(bytes);
    }
    GuardLog::the().add(reserved_, block_, workspace_name);
  } catch (...) {
    munmap(mapping, total);
    throw;
  }
  std::fill(accessible_.data(), block_.data(), kPattern);
  std::fill(block_.data() + bytes, accessible_.data() + length, kPattern);
}

GuardedBuffer::~GuardedBuffer() {
  check_pattern();
  // A new mapping also frees the memory, but there may be none left.
  const bool is_sealed =
      map_inaccessible(accessible_.data(), accessible_.size(), MAP_FIXED) != MAP_FAILED ||
      mprotect(accessible_.data(), accessible_.size(), PROT_NONE) == 0;
  is_sealed ? GuardLog::the().quarantine(reserved_) : GuardLog::the().release(reserved_);
}

void GuardedBuffer::check_pattern() const noexcept {
  const std::span<std::byte> before(accessible_.data(), block_.data());
  for (const auto slack : {accessible_.subspan(before.size() + block_.size()), before}) {
    const auto damage =
        std::find_if(slack.begin(), slack.end(), [](std::byte byte) { return byte != kPattern; });
    if (damage == slack.end()) continue;
    GuardLog::the().explain("a write, found when its block was freed,", &*damage);
    std::abort();
  }
}

}  // namespace tenure::detail
