#pragma once

namespace tenure::python {

/// Holds back the interpreter's exit while it lives. At exit, Python frees the frames of its daemon
/// threads while those still run, and ends one that asks for the GIL by unwinding its stack. So
/// native code that reads frames, or calls back into Python, takes one of these first. That needs
/// neither the GIL nor a lock.
class BeforeExit {
 public:
  /// Call it once, with the GIL, before the first is made.
  static void install();

  BeforeExit() noexcept;
  BeforeExit(const BeforeExit&) = delete;
  BeforeExit& operator=(const BeforeExit&) = delete;
  ~BeforeExit();

  /// False if it has come too late, and the work must be left undone. The thread that runs the exit
  /// is never too late.
  explicit operator bool() const noexcept { return is_in_time_; }

 private:
  bool is_in_time_;
};

}  // namespace tenure::python
