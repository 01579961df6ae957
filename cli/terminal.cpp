#include "cli/terminal.hpp"

#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <utility>

namespace tenure::cli {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::milliseconds kRefreshPeriod(200);
constexpr const char* kEraseLine = "\r\033[K";

std::atomic<bool> was_interrupted = false;

}  // namespace

InterruptCatcher::InterruptCatcher() {
  was_interrupted = false;
  struct sigaction action {};
  action.sa_handler = [](int) { was_interrupted = true; };
  action.sa_flags = SA_RESTART;
  for (std::size_t index = 0; index < kSignals.size(); ++index) {
    ::sigaction(kSignals[index], &action, &previous_[index]);
  }
}

InterruptCatcher::~InterruptCatcher() {
  for (std::size_t index = 0; index < kSignals.size(); ++index) {
    ::sigaction(kSignals[index], &previous_[index], nullptr);
  }
}

bool InterruptCatcher::has_caught() const { return was_interrupted; }

StatusLine::StatusLine()
    : due_(::isatty(STDERR_FILENO) != 0 ? Clock::now() + kRefreshPeriod
                                        : Clock::time_point::max()) {}

bool StatusLine::is_due() const { return Clock::now() >= due_; }

void StatusLine::show(const std::string& text) {
  std::fprintf(stderr, "%s%s", kEraseLine, text.c_str());
  is_showing_ = true;
  due_ = Clock::now() + kRefreshPeriod;
}

void StatusLine::clear() {
  if (std::exchange(is_showing_, false)) std::fputs(kEraseLine, stderr);
}

bool FullScreen::is_possible() {
  const char* const kind = std::getenv("TERM");
  return ::isatty(STDOUT_FILENO) != 0 && (kind == nullptr || std::string_view(kind) != "dumb");
}

std::size_t FullScreen::rows() {
  winsize size{};
  return ::ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_row > 1 ? size.ws_row : 24;
}

/// The other screen, with no cursor, and with long rows cut at the edge.
FullScreen::FullScreen() {
  if (termios keys{}; ::tcgetattr(STDIN_FILENO, &keys) == 0) {
    keyboard_ = keys;
    keys.c_lflag &= ~(ICANON | ECHO);
    keys.c_cc[VSUSP] = _POSIX_VDISABLE;  // the shell would come back on this screen
    keys.c_cc[VMIN] = 1;
    ::tcsetattr(STDIN_FILENO, TCSANOW, &keys);
  }
  std::fputs("\033[?1049h\033[?25l\033[?7l", stdout);
}

FullScreen::~FullScreen() {
  std::fputs("\033[?7h\033[?25h\033[?1049l", stdout);
  std::fflush(stdout);
  if (keyboard_) ::tcsetattr(STDIN_FILENO, TCSANOW, &*keyboard_);
}

/// It overwrites each row, since clearing the screen first would flicker.
void FullScreen::show(std::string_view text, std::string_view footer) {
  std::string frame = "\033[H";
  for (std::size_t row = 1; row < rows(); ++row) {
    const std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    const bool is_heading = !line.starts_with(' ');
    frame.append(kEraseLine).append(is_heading ? "\033[1m" : "").append(line).append("\033[m\n");
  }
  frame.append(kEraseLine).append("\033[2m").append(footer).append("\033[m");
  std::fputs(frame.c_str(), stdout);
  std::fflush(stdout);
}

char FullScreen::wait_for_key(std::chrono::milliseconds longest) const {
  pollfd keys{.fd = keyboard_ ? STDIN_FILENO : -1, .events = POLLIN};
  if (::poll(&keys, 1, static_cast<int>(longest.count())) != 1) return 0;
  char key = 0;
  return ::read(STDIN_FILENO, &key, 1) == 1 ? key : 'q';
}

}  // namespace tenure::cli
