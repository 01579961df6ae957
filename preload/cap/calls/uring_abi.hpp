#pragma once

// The little of io_uring's interface that the cap reads. The headers that a wheel is built with are
// too old to have it.

#include <array>
#include <cstddef>
#include <cstdint>

namespace tenure::preload::uring {

// The numbers of its system calls, which are the same on every processor.
inline constexpr long kSetUp = 425;
inline constexpr long kEnter = 426;
inline constexpr long kRegister = 427;

/// `io_uring_params`.
struct Parameters {
  std::uint32_t entry_count;
  std::uint32_t completion_count;
  std::uint32_t flags;
  std::array<std::uint32_t, 7> others;
  std::uint32_t head_offset;
  std::uint32_t tail_offset;
  std::array<std::uint32_t, 4> other_offsets;
  std::uint32_t indices_offset;
};

inline constexpr std::uint32_t kHasNoIndices = 1U << 16;  // IORING_SETUP_NO_SQARRAY
/// Those that leave the queue of submissions as it is: from IOPOLL to DEFER_TASKRUN, except SQPOLL,
/// SQ_AFF and SQE128.
inline constexpr std::uint32_t kPlainFlags = 0b11'1011'1111'1001 | kHasNoIndices;

inline constexpr unsigned kIsRegisteredRing = 1U << 4;  // IORING_ENTER_REGISTERED_RING

/// `io_uring_sqe`.
struct Entry {
  std::uint8_t operation;
  std::array<std::uint8_t, 15> others;
  std::uint64_t address;
  std::uint32_t length;
  std::array<std::uint8_t, 36> rest;
};
static_assert(sizeof(Entry) == 64);

/// What an entry's address points to.
enum class Operand { None, Structure, Buffer, Parts, Unknown };
inline constexpr std::size_t kLongestStructure = 16;

constexpr Operand operand_of(std::uint8_t operation) noexcept {
  switch (operation) {
    case 0:   // NOP
    case 3:   // FSYNC
    case 6:   // POLL_ADD
    case 7:   // POLL_REMOVE
    case 14:  // ASYNC_CANCEL
    case 19:  // CLOSE
      return Operand::None;
    case 11:  // TIMEOUT
    case 15:  // LINK_TIMEOUT
    case 29:  // EPOLL_CTL, which is all that libuv asks of it by default
      return Operand::Structure;
    case 4:   // READ_FIXED
    case 5:   // WRITE_FIXED
    case 22:  // READ
    case 23:  // WRITE
    case 26:  // SEND
    case 27:  // RECV
      return Operand::Buffer;
    case 1:  // READV
    case 2:  // WRITEV
      return Operand::Parts;
    default:
      return Operand::Unknown;
  }
}

inline constexpr unsigned kRegisterBuffers = 0;

/// Whether an operation of `io_uring_register` is done with the program's memory when it returns.
constexpr bool keeps_no_memory(unsigned operation) noexcept {
  return operation >= 1 && operation <= 12;  // from UNREGISTER_BUFFERS to ENABLE_RINGS
}

}  // namespace tenure::preload::uring
