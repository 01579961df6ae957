#include "device/region.hpp"

#include <tenure/base/errors.hpp>

#include <sys/resource.h>

#include <algorithm>
#include <atomic>

#include "device/cuda/device.hpp"

namespace tenure::detail {
namespace {

constinit std::atomic<bool> may_reserve_ahead = true;

}  // namespace

void reserve_nothing_ahead() noexcept { may_reserve_ahead = false; }

std::size_t most_to_reserve_ahead() noexcept {
  if (!may_reserve_ahead) return 0;
  rlimit limit{};
  getrlimit(RLIMIT_AS, &limit);
  return limit.rlim_cur / 16;
}

bool are_addresses_scarce() noexcept { return most_to_reserve_ahead() != RLIM_INFINITY / 16; }

std::unique_ptr<Region> Backing::reserve(std::size_t needed, std::size_t wanted) {
  check_room(needed);
  for (std::size_t bytes = std::min(wanted, most_to_reserve_ahead()); bytes > needed; bytes /= 2) {
    try {
      return make_region(bytes);
    } catch (const OutOfMemory&) {
      continue;
    }
  }
  return make_region(needed);
}

std::unique_ptr<Backing> backing_of(Context context) {
  if (cuda::is_from_driver(context)) return driver_backing(context);
  return context.type() == DeviceType::CpuShared ? shared_memory_backing() : ram_backing();
}

}  // namespace tenure::detail
