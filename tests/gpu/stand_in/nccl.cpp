// NCCL as its first rank sees it when no other rank contributes anything.

#include <array>
#include <atomic>
#include <cstddef>

#include "base/align.hpp"
#include "gpu/driver.hpp"
#include "runtime.hpp"

namespace tenure::detail::cuda {
namespace {

struct Communicator {
  int ranks = 0;
};

/// ncclUniqueId, which is passed by value.
struct UniqueId {
  std::array<char, 128> bytes;
};

std::atomic<int> registrations = 0;

int copy_elements(const void* source, void* target, std::size_t count, int type,
                  CUstream_st* stream) {
  constexpr std::array<std::size_t, 10> kBytesByType{1, 1, 4, 4, 8, 8, 2, 4, 8, 2};
  ensure_device();
  if (source == target) return kSuccess;
  return cuMemcpyAsync(address_of(target), address_of(source),
                       count * kBytesByType.at(static_cast<std::size_t>(type)), stream);
}

}  // namespace

/// A collective that takes a root or an operator, in both of NCCL's forms.
#define STAND_IN_COLLECTIVE(name)                                                             \
  int name(const void* source, void* target, std::size_t count, int type, int /*root or op*/, \
           Communicator* /*communicator*/, CUstream_st* stream) {                             \
    return copy_elements(source, target, count, type, stream);                                \
  }                                                                                           \
  [[gnu::alias(#name)]] decltype(name) name##Config;

// NOLINTBEGIN(readability-identifier-naming): NCCL's names
extern "C" {

/// How many buffers PyTorch has registered, each of which a page move would leave stale.
int stand_in_nccl_registrations() { return registrations; }

int ncclCommRegister() {
  ++registrations;
  return kSuccess;
}

int ncclCommInitRank(Communicator** communicator, int ranks, UniqueId /*id*/, int /*rank*/) {
  *communicator = new Communicator{ranks};
  return kSuccess;
}
[[gnu::alias("ncclCommInitRank")]] decltype(ncclCommInitRank) ncclCommInitRankConfig;

int ncclCommCount(const Communicator* communicator, int* ranks) {
  *ranks = communicator->ranks;
  return kSuccess;
}

/// It writes 0, which is also the rank.
int ncclCommGetAsyncError(Communicator* /*communicator*/, int* error) { return *error = kSuccess; }
[[gnu::alias("ncclCommGetAsyncError")]] decltype(ncclCommGetAsyncError) ncclCommUserRank;

int ncclAllGather(const void* source, void* target, std::size_t count, int type,
                  Communicator* /*communicator*/, CUstream_st* stream) {
  return copy_elements(source, target, count, type, stream);
}
[[gnu::alias("ncclAllGather")]] decltype(ncclAllGather) ncclAllGatherConfig;

STAND_IN_COLLECTIVE(ncclAllReduce)
STAND_IN_COLLECTIVE(ncclBroadcast)
STAND_IN_COLLECTIVE(ncclReduceScatter)

STAND_IN_NOTHING(ncclBcast)
STAND_IN_NOTHING(ncclCommAbort)
STAND_IN_NOTHING(ncclCommDeregister)
STAND_IN_NOTHING(ncclCommDestroy)
STAND_IN_NOTHING(ncclCommFinalize)
STAND_IN_NOTHING(ncclGetUniqueId)
STAND_IN_NOTHING(ncclGroupEnd)
STAND_IN_NOTHING(ncclGroupStart)
STAND_IN_NOTHING(ncclRedOpCreatePreMulSum)
STAND_IN_NOTHING(ncclRedOpDestroy)

}  // extern "C"
// NOLINTEND(readability-identifier-naming)

}  // namespace tenure::detail::cuda
