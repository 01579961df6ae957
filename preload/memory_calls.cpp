// The calls about memory whose outcome the workspace would otherwise change.

#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cerrno>
#include <optional>

#include "base/align.hpp"
#include "preload/cap/cap.hpp"
#include "preload/cap/mapping_calls.hpp"
#include "preload/core/large_blocks.hpp"
#include "preload/core/next_call.hpp"
#include "preload/has_cap.hpp"

namespace tenure::preload {
namespace {

/// The addresses that the workspace has reserved ahead may be more than the whole of a new limit.
int follow_new_limit(int resource, int result) noexcept {
  if (result == 0 && (resource == RLIMIT_AS || resource == RLIMIT_DATA)) trim_workspace();
  return result;
}

}  // namespace

/// NumPy asks for huge pages under its large arrays. In the kernel, that advice would outlast the
/// block, and the workspace would no longer know what a touch of its pages costs.
TENURE_INTERPOSE int madvise(void* first, std::size_t bytes, int advice) noexcept {
  if constexpr (kHasCap) {
    if (const std::optional<int> result = advise_capped(first, bytes, advice)) return *result;
  }
  const bool is_on_a_page = detail::address_of(first) % detail::kernel_page_bytes() == 0;
  if (advice == MADV_HUGEPAGE && is_on_a_page && advise_huge_pages(first, bytes)) return 0;
  if ((advice == MADV_DONTFORK || advice == MADV_WIPEONFORK) &&
      detail::owner_of(first) != nullptr) {
    note_fork_advice();
  }
  return call_next<"madvise">(first, bytes, advice);
}

TENURE_INTERPOSE int setrlimit(__rlimit_resource_t resource, const rlimit* limit) noexcept {
  // A copy, because under a cap the kernel may be unable to reach the program's.
  const rlimit copy = *limit;
  return follow_new_limit(resource, call_next<"setrlimit">(resource, &copy));
}

TENURE_INTERPOSE int prlimit(pid_t process, __rlimit_resource resource, const rlimit* limit,
                             rlimit* old_limit) noexcept {
  const rlimit copy = limit != nullptr ? *limit : rlimit();
  rlimit old{};
  const int result =
      call_next<"prlimit">(process, resource, limit != nullptr ? &copy : nullptr, &old);
  if (result == 0 && old_limit != nullptr) *old_limit = old;
  return limit != nullptr ? follow_new_limit(resource, result) : result;
}

static_assert(sizeof(rlimit) == sizeof(rlimit64));

TENURE_INTERPOSE int setrlimit64(__rlimit_resource_t resource, const rlimit64* limit) noexcept {
  return setrlimit(resource, reinterpret_cast<const rlimit*>(limit));
}

TENURE_INTERPOSE int prlimit64(pid_t process, __rlimit_resource resource, const rlimit64* limit,
                               rlimit64* old_limit) noexcept {
  return prlimit(process, resource, reinterpret_cast<const rlimit*>(limit),
                 reinterpret_cast<rlimit*>(old_limit));
}

/// A program that locks all of its memory is charged for every address, and wants no page moved.
TENURE_INTERPOSE int mlockall(int flags) noexcept {
  if constexpr (kHasCap) stop_paging("it cannot be paged after `mlockall`");
  stop_serving();
  return call_next<"mlockall">(flags);
}

}  // namespace tenure::preload
