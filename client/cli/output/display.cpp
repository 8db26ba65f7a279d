#include "client/cli/output/display.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <system_error>

#include "client/cli/quantities.hpp"

namespace convene::cli {
namespace {

constexpr std::string_view erase_line = "\r\033[K";

std::atomic<bool> progress_is_shown{false};

bool write_all(int descriptor, std::string_view text) {
  while (!text.empty()) {
    const ssize_t written = write(descriptor, text.data(), text.size());
    if (written >= 0) {
      text.remove_prefix(static_cast<std::size_t>(written));
    } else if (errno == EAGAIN) {
      pollfd ready{descriptor, POLLOUT, 0};
      poll(&ready, 1, -1);
    } else if (errno != EINTR) {
      return false;
    }
  }
  return true;
}

// The terminal cuts long lines itself, since only it knows how wide each character is.
std::string unwrapped(const std::string& text) { return "\033[?7l" + text + "\033[?7h"; }

bool is_background_job() {
  const pid_t foreground = tcgetpgrp(STDERR_FILENO);
  return foreground > 0 && foreground != getpgrp();
}

}  // namespace

void print(std::string_view text) {
  if (!write_all(STDOUT_FILENO, text)) {
    throw std::system_error(errno, std::generic_category(), "cannot write to standard output");
  }
}

void complain(std::string_view message) {
  write_all(STDERR_FILENO, "convene: " + std::string(message) + "\n");
}

bool is_terminal(int descriptor) {
  const char* type = std::getenv("TERM");
  return isatty(descriptor) != 0 && (type == nullptr || std::string_view(type) != "dumb");
}

void redraw_screen(std::string_view text, bool first) {
  winsize size{};
  ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
  const std::int64_t room = size.ws_row > 2 ? size.ws_row - 1 : 23;
  const std::int64_t lines = std::ranges::count(text, '\n');
  const std::int64_t fitting = lines <= room ? lines : room - 1;
  std::string frame = first ? "\033[H\033[2J" : "\033[H";
  for (std::int64_t line = 0; line < fitting; ++line) {
    const std::size_t length = text.find('\n') + 1;
    frame.append(erase_line).append(text.substr(0, length));
    text.remove_prefix(length);
  }
  if (fitting < lines)
    frame.append(erase_line).append("... and " + counted(lines - fitting, "more line") + "\n");
  print(unwrapped(frame + "\033[J"));
}

// Read-only, so that output to a closed stream is still an error. CMD finds the stream closed.
void reserve_standard_streams() {
  for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; ++stream) {
    if (fcntl(stream, F_GETFD) < 0) open("/dev/null", O_RDONLY | O_CLOEXEC);
  }
}

void erase_progress() {
  if (progress_is_shown.exchange(false)) write_all(STDERR_FILENO, erase_line);
}

bool ProgressLine::show(const std::string& text) {
  const std::lock_guard lock(mutex_);
  if (closed_) return false;
  progress_is_shown = !is_background_job();
  if (progress_is_shown) write_all(STDERR_FILENO, unwrapped(std::string(erase_line) + text));
  return true;
}

void ProgressLine::close() {
  const std::lock_guard lock(mutex_);
  closed_ = true;
  erase_progress();
}

}  // namespace convene::cli
