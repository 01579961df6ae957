#pragma once

#include <pthread.h>

#include <cerrno>
#include <csignal>
#include <utility>

#include "base/fork.hpp"

namespace tenure::detail {

/// Returns the previous mask. It does not go through libc, whose function is replaced under a cap.
sigset_t set_signal_mask(const sigset_t& mask) noexcept;

inline sigset_t block_all_signals() noexcept {
  sigset_t all;
  sigfillset(&all);
  return set_signal_mask(all);
}

/// Marks this thread as running Tenure's code, keeps it from being cancelled there, and keeps its
/// errno.
class InsideTenure {
 public:
  InsideTenure() noexcept { pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state_); }
  InsideTenure(const InsideTenure&) = delete;
  InsideTenure& operator=(const InsideTenure&) = delete;
  ~InsideTenure() {
    pthread_setcancelstate(cancel_state_, nullptr);
    may_hold_locks = was_inside_;
    errno = errno_before_;
  }

 private:
  bool was_inside_ = std::exchange(may_hold_locks, true);
  int errno_before_ = errno;
  int cancel_state_ = PTHREAD_CANCEL_ENABLE;
};

/// Also holds back all signals. A handler could touch a closed frame, and its fault would then wait
/// for a lock that its own thread holds.
class Uninterrupted {
 public:
  Uninterrupted() noexcept = default;

 private:
  struct BlockedSignals {
    BlockedSignals() noexcept = default;
    BlockedSignals(const BlockedSignals&) = delete;
    BlockedSignals& operator=(const BlockedSignals&) = delete;
    ~BlockedSignals() { set_signal_mask(previous); }

    sigset_t previous = block_all_signals();
  };

  BlockedSignals blocked_;
  InsideTenure inside_;
};

}  // namespace tenure::detail
