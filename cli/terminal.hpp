#pragma once

#include <termios.h>

#include <array>
#include <chrono>
#include <csignal>
#include <optional>
#include <string>
#include <string_view>

namespace tenure::cli {

/// While one exists, SIGINT and SIGTERM are noted instead of ending the process.
class InterruptCatcher {
 public:
  InterruptCatcher();
  InterruptCatcher(const InterruptCatcher&) = delete;
  InterruptCatcher& operator=(const InterruptCatcher&) = delete;
  ~InterruptCatcher();

  [[nodiscard]] bool has_caught() const;

 private:
  static constexpr std::array kSignals = {SIGINT, SIGTERM};

  std::array<struct sigaction, kSignals.size()> previous_ = {};
};

/// A line on standard error that is rewritten in place. It shows only on a terminal, and not
/// before the work has taken a noticeable time.
class StatusLine {
 public:
  StatusLine();

  [[nodiscard]] bool is_due() const;
  void show(const std::string& text);
  void clear();

 private:
  std::chrono::steady_clock::time_point due_;
  bool is_showing_ = false;
};

/// While one exists, standard output is a screen of its own, and keys arrive as they are pressed.
class FullScreen {
 public:
  [[nodiscard]] static bool is_possible();
  [[nodiscard]] static std::size_t rows();

  FullScreen();
  FullScreen(const FullScreen&) = delete;
  FullScreen& operator=(const FullScreen&) = delete;
  ~FullScreen();

  /// It cuts what does not fit. The footer takes the last row.
  static void show(std::string_view text, std::string_view footer);
  /// 0 if none has come, as after a signal.
  [[nodiscard]] char wait_for_key(std::chrono::milliseconds longest) const;

 private:
  std::optional<termios> keyboard_;  // as it was
};

}  // namespace tenure::cli
