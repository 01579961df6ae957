#pragma once

namespace tenure::cli {

enum class ExitCode {
  Success = 0,
  /// The answer is no: nothing can fit, or the plan is not valid.
  No = 1,
  /// There is no answer: the arguments or a file are at fault.
  Error = 2,
  TimedOut = 3,
  // The rest are as a shell reports them.
  CommandNotExecutable = 126,
  CommandNotFound = 127,
  Interrupted = 130,
};

}  // namespace tenure::cli
