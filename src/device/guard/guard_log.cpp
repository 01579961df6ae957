#include "device/guard/guard_log.hpp"

#include <execinfo.h>
#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <chrono>
#include <csignal>
#include <mutex>
#include <thread>
#include <utility>

#include "base/align.hpp"
#include "base/fatal.hpp"
#include "device/region.hpp"

namespace tenure::detail {
namespace {

// The quarantine costs addresses, and mappings where its blocks are not neighbours.
constexpr std::size_t kMostQuarantinedBlocks = 16'384;
constexpr std::size_t kMostQuarantinedBytes = std::size_t{1} << 40;

struct sigaction earlier_action;

void on_fault(int signal, siginfo_t* info, void* context) {
  const bool was_sent = info->si_code <= 0;
  if (!was_sent) GuardLog::the().explain("an access", info->si_addr);
  if (earlier_action.sa_handler == SIG_DFL || earlier_action.sa_handler == SIG_IGN ||
      (earlier_action.sa_flags & SA_RESETHAND) != 0) {
    // The access is tried again on return, so a core dump shows the instruction at fault.
    sigaction(signal, &earlier_action, nullptr);
    if (was_sent) raise(signal);
  } else if ((earlier_action.sa_flags & SA_SIGINFO) != 0) {
    earlier_action.sa_sigaction(signal, info, context);
  } else {
    earlier_action.sa_handler(signal);
  }
}

}  // namespace

GuardLog::Stack GuardLog::Stack::here() noexcept {
  Stack stack;
  stack.depth = backtrace(stack.frames.data(), static_cast<int>(stack.frames.size()));
  return stack;
}

void GuardLog::Stack::print(std::string_view heading) const noexcept {
  complain("{}", heading);
  backtrace_symbols_fd(frames.data(), depth, STDERR_FILENO);
}

void GuardLog::watch_for_faults() noexcept {
  (void)Stack::here();  // the first call loads a library, which must not happen under a lock
  const std::lock_guard guard(lock_);
  if (std::exchange(is_watching_, true)) return;
  struct sigaction action {};
  action.sa_sigaction = on_fault;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK;
  sigaction(SIGSEGV, nullptr, &earlier_action);
  sigaction(SIGSEGV, &action, nullptr);
}

void GuardLog::add(std::span<std::byte> reserved, std::span<std::byte> block,
                   std::string_view workspace_name) {
  Entry entry{reserved, block, std::string(workspace_name), Stack::here()};
  const std::lock_guard guard(lock_);
  entries_.emplace(address_of(reserved.data()), std::move(entry));
}

void GuardLog::quarantine(std::span<std::byte> reserved) noexcept {
  const Stack stack = Stack::here();
  // Some kernels for AArch64 give a process only 512 GiB of addresses. Mappings start near the top.
  const std::size_t all_addresses = std::bit_ceil(address_of(reserved.data()));
  const std::size_t most_bytes =
      std::min({kMostQuarantinedBytes, all_addresses / 4, most_to_reserve_ahead()});
  const std::lock_guard guard(lock_);
  Entry& entry = entries_.find(address_of(reserved.data()))->second;
  entry.freed = stack;
  entry.is_freed = true;
  (oldest_freed_ != nullptr ? newest_freed_->freed_next : oldest_freed_) = &entry;
  newest_freed_ = &entry;
  ++freed_blocks_;
  freed_bytes_ += reserved.size();

  while (freed_blocks_ > kMostQuarantinedBlocks || freed_bytes_ > most_bytes) {
    const Entry& oldest = *std::exchange(oldest_freed_, oldest_freed_->freed_next);
    --freed_blocks_;
    freed_bytes_ -= oldest.reserved.size();
    erase(oldest.reserved);
  }
}

void GuardLog::release(std::span<std::byte> reserved) noexcept {
  const std::lock_guard guard(lock_);
  erase(reserved);
}

void GuardLog::erase(std::span<std::byte> reserved) noexcept {
  entries_.erase(address_of(reserved.data()));
  munmap(reserved.data(), reserved.size());
}

void GuardLog::explain(std::string_view access, const void* address) noexcept {
  // The thread that faulted may be the one that holds the lock.
  for (int attempt = 0; !lock_.try_lock(); ++attempt) {
    if (attempt == 10'000) return;
    std::this_thread::sleep_for(std::chrono::microseconds(50));
  }
  const std::lock_guard guard(lock_, std::adopt_lock);
  const auto below = entries_.lower_bound(address_of(address));
  if (below == entries_.end() ||
      address_of(address) - below->first >= below->second.reserved.size()) {
    return;
  }
  const Entry& entry = below->second;
  complain("tenure: {}: {} at byte {} of a block of {} bytes in workspace '{}'",
           entry.is_freed ? "use after free" : "out of bounds", access,
           static_cast<std::ptrdiff_t>(address_of(address) - address_of(entry.block.data())),
           entry.block.size(), entry.workspace_name);
  Stack::here().print("It was noticed at:");
  if (entry.is_freed) entry.freed.print("The block was freed at:");
  entry.made.print("The block was allocated at:");
}

}  // namespace tenure::detail
