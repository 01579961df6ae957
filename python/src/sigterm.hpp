#pragma once

#include <functional>

namespace tenure::python {

/// Runs `last_words` when SIGTERM would end this process, and then lets it end. A later call
/// replaces them.
///
/// They run on a thread of their own and must not need the GIL, because the other threads may be
/// anywhere. Python still reports SIG_DFL as the handler, and a forked child just ends.
void run_at_sigterm(std::function<void()> last_words);

/// Catches SIGTERM, unless it is ignored or has a handler. `run_at_sigterm` does this too; call it
/// again whenever the signal may have been given back its default action.
void catch_sigterm() noexcept;

/// Never returns if SIGTERM has been caught, so that the process cannot end in another way.
void yield_to_sigterm() noexcept;

/// While this lives, the process is without the thread that `run_at_sigterm` started, and a signal
/// waits for its return. Make and destroy it with the GIL.
class SigtermThreadPause {
 public:
  SigtermThreadPause();
  SigtermThreadPause(const SigtermThreadPause&) = delete;
  SigtermThreadPause& operator=(const SigtermThreadPause&) = delete;
  ~SigtermThreadPause();
};

}  // namespace tenure::python
