#include "store/scattered_writer.hpp"

#include <linux/aio_abi.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <bitset>
#include <cerrno>
#include <span>

#include "os/direct_mapping.hpp"
#include "os/process_files.hpp"

namespace tenure::detail {
namespace {

constexpr std::size_t kMostRuns = PageSet().size() / 2;

constinit std::atomic<aio_context_t> own_aio_context = 0;

bool is_scattered(const PageSet& which) noexcept {
  constexpr std::size_t kMostRunsInTurn = 4;
  return (which & ~(which << 1)).count() > kMostRunsInTurn;
}

/// Returns which of them have been written whole.
std::bitset<kMostRuns> write_at_once(aio_context_t context, std::span<iocb> requests) noexcept {
  std::array<iocb*, kMostRuns> list{};
  for (std::size_t index = 0; index < requests.size(); ++index) list[index] = &requests[index];
  std::bitset<kMostRuns> written;
  std::array<io_event, kMostRuns> events{};
  for (long left = syscall(SYS_io_submit, context, requests.size(), list.data()); left > 0;) {
    const long count = syscall(SYS_io_getevents, context, left, left, events.data(), nullptr);
    for (long index = 0; index < count; ++index) {
      const io_event& event = events[index];
      written[event.data] = event.res == static_cast<long>(requests[event.data].aio_nbytes);
    }
    left -= count >= 0 ? count : errno == EINTR ? 0 : left;
  }
  return written;
}

}  // namespace

void prepare_to_write(const PageSet& which) noexcept {
  aio_context_t context = 0;
  if (own_aio_context != 0 || !is_scattered(which) ||
      syscall(SYS_io_setup, kMostRuns, &context) != 0)
    return;
  own_aio_context = context;
}

bool is_own_aio_ring(std::uintptr_t address) noexcept { return address == own_aio_context; }

void forget_aio_ring() noexcept {
  const aio_context_t ring = own_aio_context.exchange(0);
  std::array<Mapping, 1> found;
  if (ring == 0 || process_files.maps.list({ring, kFrameBytes}, found) != 1) return;
  if (found[0].pages.address == ring && found[0].is_shared) unmap(found[0].pages);
}

int write_pages(DiskFile file, Extent pages, const PageSet& which, std::size_t offset) noexcept {
  std::array<iocb, kMostRuns> requests{};
  std::size_t count = 0;
  for_each_run(pages, which, [&](Extent run) {
    requests[count] = {
        .aio_data = count,
        .aio_lio_opcode = IOCB_CMD_PWRITE,
        .aio_fildes = static_cast<std::uint32_t>(file.descriptor),
        .aio_buf = run.address,
        .aio_nbytes = run.bytes,
        .aio_offset = static_cast<std::int64_t>(offset + run.address - pages.address)};
    ++count;
  });
  const bool is_at_once = file.is_direct && own_aio_context != 0 && is_scattered(which);
  const std::bitset<kMostRuns> written =
      is_at_once ? write_at_once(own_aio_context, {requests.data(), count}) : 0;
  // Through the cache, only the last has to wait for the disk.
  for (std::size_t index = 0; index < count; ++index) {
    if (written[index]) continue;
    const iocb& request = requests[index];
    const DiskFile this_time{file.descriptor, file.is_direct || index + 1 != count};
    if (const int error = this_time.transfer(DiskFile::Direction::Write,
                                             {pointer_to(request.aio_buf), request.aio_nbytes},
                                             request.aio_offset))
      return error;
  }
  return 0;
}

}  // namespace tenure::detail
