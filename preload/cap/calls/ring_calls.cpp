#include "preload/cap/calls/ring_calls.hpp"

#include <linux/aio_abi.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <cstdint>
#include <mutex>
#include <span>

#include "os/uninterrupted.hpp"
#include "preload/cap/bare_calls.hpp"
#include "preload/cap/calls/uring_abi.hpp"
#include "preload/cap/calls/windows.hpp"
#include "preload/cap/cap.hpp"
#include "preload/cap/unseen_access.hpp"
#include "preload/core/next_call.hpp"

namespace tenure::preload {
namespace {

constexpr const char* kUsesUringUnseen =
    "it cannot be paged while it uses a feature of io_uring that reaches its memory unseen";

template <class T>
T* as_pointer(std::uint64_t word) noexcept {
  return reinterpret_cast<T*>(word);
}

/// A request could otherwise fail on a frame that is closed, before the next search.
void withdraw_frames_if_unsafe() noexcept {
  if (!has_frames()) return;
  const detail::Uninterrupted uninterrupted;
  const std::lock_guard guard(process_cap->governor().mutex());
  std::unique_lock rings(rings_mutex());
  if (find_unseen_access(Search::Thorough) == nullptr) return;
  rings.unlock();
  frame_pager()->withdraw();
}

long set_up_aio(const Registers& arguments) {
  const RingChange change;
  const long result = make_system_call(SYS_io_setup, arguments);
  if (result == 0) RingChange::record({.context = *as_pointer<aio_context_t>(arguments[1])});
  return result;
}

long destroy_aio(const Registers& arguments) {
  const RingChange change;
  const long result = make_system_call(SYS_io_destroy, arguments);
  if (result == 0) RingChange::forget_context(arguments[0]);
  return result;
}

void pin_aio_requests(const iocb* const* requests, long count) noexcept {
  if (requests == nullptr || count <= 0) return;
  pin_buffer_for_long(
      {detail::address_of(static_cast<const void*>(requests)), count * sizeof(void*)},
      LongPinKind::Open);
  for (const iocb* const request : std::span(requests, count)) {
    if (request == nullptr) return;
    pin_buffer_for_long({detail::address_of(request), sizeof *request}, LongPinKind::Open);
    const bool is_vector =
        request->aio_lio_opcode == IOCB_CMD_PREADV || request->aio_lio_opcode == IOCB_CMD_PWRITEV;
    is_vector ? pin_parts_for_long(as_pointer<iovec>(request->aio_buf), request->aio_nbytes)
              : pin_buffer_for_long({request->aio_buf, request->aio_nbytes});
  }
}

/// A ring that the kernel polls, or that has another layout, stays unknown.
long set_up_uring(const Registers& arguments) {
  const RingChange change;
  const long descriptor = make_system_call(uring::kSetUp, arguments);
  const auto* const made = as_pointer<uring::Parameters>(arguments[1]);
  struct stat status {};
  if (descriptor < 0 || (made->flags & ~uring::kPlainFlags) != 0 ||
      call_next<"syscall">(SYS_fstat, descriptor, &status) != 0) {
    return descriptor;
  }
  KnownRing ring{.descriptor = static_cast<int>(descriptor),
                 .inode = status.st_ino,
                 .entry_count = made->entry_count,
                 .head_offset = made->head_offset,
                 .tail_offset = made->tail_offset};
  if ((made->flags & uring::kHasNoIndices) == 0) ring.indices_offset = made->indices_offset;
  RingChange::record(ring);
  return descriptor;
}

/// Returns false if there is no telling what memory the kernel will use.
bool pin_uring_request(const uring::Entry& entry) noexcept {
  switch (uring::operand_of(entry.operation)) {
    case uring::Operand::None:
      return true;
    case uring::Operand::Structure:
      return pin_buffer_for_long({entry.address, uring::kLongestStructure}), true;
    case uring::Operand::Buffer:
      return pin_buffer_for_long({entry.address, entry.length}), true;
    case uring::Operand::Parts:
      return pin_parts_for_long(as_pointer<iovec>(entry.address), entry.length), true;
    case uring::Operand::Unknown:
      break;
  }
  return false;
}

bool pin_uring_requests(int descriptor, unsigned flags) noexcept {
  const std::optional<KnownRing> ring = known_ring_of(descriptor);
  if (!ring || ring->queue == 0 || ring->entries == 0 || (flags & uring::kIsRegisteredRing) != 0)
    return false;
  const std::uint32_t head = ring->word_at(ring->head_offset);
  const std::uint32_t count = std::min(ring->word_at(ring->tail_offset) - head, ring->entry_count);
  for (std::uint32_t done = 0; done < count; ++done) {
    std::uint32_t index = (head + done) % ring->entry_count;
    if (ring->indices_offset) index = ring->word_at(*ring->indices_offset + index * sizeof index);
    if (index < ring->entry_count &&
        !pin_uring_request(as_pointer<uring::Entry>(ring->entries)[index]))
      return false;
  }
  note_seen_requests(descriptor, head + count);
  return true;
}

bool pin_what_uring_registers(unsigned operation, std::uint64_t argument, unsigned count) noexcept {
  if (operation == uring::kRegisterBuffers) {
    note_seen_registration();
    if (argument != 0 && count <= kMostHeldParts) {
      for (const iovec& part : Parts(as_pointer<iovec>(argument), count))
        pin_as_anonymous({detail::address_of(part.iov_base), part.iov_len});
    }
  }
  return operation == uring::kRegisterBuffers || uring::keeps_no_memory(operation);
}

/// A library's function that makes a ring, perhaps without libc.
long make_ring_in_library(const char* name, const void* caller, const Registers& arguments) {
  const auto function =
      reinterpret_cast<long (*)(long, long, long, long, long, long)>(look_up_for(caller, name));
  if (function == nullptr) return -ENOSYS;
  const long result =
      call_with_any_pointers(arguments, [&] { return std::apply(function, arguments); });
  withdraw_frames_if_unsafe();
  return result;
}

}  // namespace

std::optional<long> make_ring_call(long number, const Registers& arguments, const void* caller) {
  const auto as_unsigned = [&](int index) { return static_cast<unsigned>(arguments[index]); };
  const int descriptor = static_cast<int>(arguments[0]);
  switch (number) {
    case SYS_io_setup:
      return call_with([&] { return set_up_aio(arguments); },
                       operand_for(pointer_at(1), arguments));
    case SYS_io_destroy:
      return destroy_aio(arguments);
    case SYS_io_submit:
      pin_aio_requests(as_pointer<const iocb* const>(arguments[2]), arguments[1]);
      return make_system_call(number, arguments);
    case uring::kSetUp: {
      // One such as fio makes its ring through libc, and submits to it without.
      const bool stays_unknown = makes_bare_system_call(caller, uring::kEnter);
      const long result = call_with(
          [&] {
            return stays_unknown ? make_system_call(number, arguments) : set_up_uring(arguments);
          },
          operand_for(pointer_at(1), arguments));
      if (result >= 0) withdraw_frames_if_unsafe();
      return result;
    }
    case uring::kEnter:
      if (as_unsigned(1) != 0 && !pin_uring_requests(descriptor, as_unsigned(3)) && descriptor >= 0)
        stop_paging(kUsesUringUnseen);
      return call_with_any_pointers(arguments, [&] {
        return call_waiting({}, [&] { return make_system_call(number, arguments); });
      });
    case uring::kRegister:
      if (!pin_what_uring_registers(as_unsigned(1), arguments[2], as_unsigned(3)) &&
          descriptor >= 0)
        stop_paging(kUsesUringUnseen);
      return std::nullopt;
    default:
      return std::nullopt;
  }
}

#define TENURE_RING_MAKER(name)                                                          \
  TENURE_REPLACE(long, name, (long a, long b, long c, long d, long e, long f)) {         \
    return make_ring_in_library(#name, __builtin_return_address(0), {a, b, c, d, e, f}); \
  }

TENURE_RING_MAKER(io_uring_setup)
TENURE_RING_MAKER(io_uring_queue_init)
TENURE_RING_MAKER(io_uring_queue_init_params)
TENURE_RING_MAKER(io_uring_queue_init_mem)
TENURE_RING_MAKER(io_setup)
TENURE_RING_MAKER(io_queue_init)

}  // namespace tenure::preload
