#include "store/fork_witnesses.hpp"

#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <span>

namespace tenure::detail {
namespace {

std::optional<shmid_ds> status_of(int segment) noexcept {
  shmid_ds status{};
  return syscall(SYS_shmctl, segment, IPC_STAT, &status) == 0 ? std::optional(status)
                                                              : std::nullopt;
}

}  // namespace

ForkWitnesses::~ForkWitnesses() {
  for (const Witness& witness : std::span(witnesses_).first(count_)) shmdt(witness.page);
}

ForkWitnesses::Moment ForkWitnesses::now() noexcept {
  std::uint32_t index = 0;
  while (index < count_ && is_inherited(index)) ++index;
  return {index < count_ || add() ? std::optional(index) : std::nullopt, forks_};
}

bool ForkWitnesses::has_child_since(const Moment& moment) const noexcept {
  return moment.witness ? is_inherited(*moment.witness) : moment.forks_before != forks_;
}

/// Anyone may read it, so that it still tells after a change of user.
bool ForkWitnesses::add() noexcept {
  const int segment = count_ < witnesses_.size() ? shmget(IPC_PRIVATE, count_ + 1, 0444) : -1;
  if (segment < 0) return false;
  void* const page = shmat(segment, nullptr, SHM_RDONLY);
  syscall(SYS_shmctl, segment, IPC_RMID, nullptr);  // so that it ends with its last attachment
  if (page == MAP_FAILED) return false;
  const std::optional<shmid_ds> status = status_of(segment);
  if (!status || status->shm_nattch != 1) return shmdt(page), false;
  witnesses_[count_++] = {segment, status->shm_cpid, page};
  return true;
}

/// In a new namespace the number can be another segment's, which its size and its maker show.
bool ForkWitnesses::is_inherited(std::uint32_t index) const noexcept {
  const std::optional<shmid_ds> status = status_of(witnesses_[index].segment);
  return !status || status->shm_nattch != 1 || status->shm_segsz != index + 1 ||
         status->shm_cpid != witnesses_[index].maker;
}

}  // namespace tenure::detail
