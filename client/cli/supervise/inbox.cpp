#include "client/cli/supervise/inbox.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <system_error>

#include "client/cli/signals.hpp"

namespace convene::cli {
namespace {

std::atomic<int> handlers_write_end{-1};

// A pipe that is full wakes the supervisor anyway.
void post(int write_end, const CaughtSignal& message) {
  [[maybe_unused]] const ssize_t written = write(write_end, &message, sizeof message);
}

void on_signal(int number, siginfo_t* info, void* /*context*/) {
  const int saved = errno;
  post(handlers_write_end, {number, info->si_pid, info->si_code == SI_KERNEL});
  errno = saved;
}

}  // namespace

Inbox::Inbox() {
  if (pipe2(ends_.data(), O_CLOEXEC | O_NONBLOCK) != 0)
    throw std::system_error(errno, std::generic_category(), "cannot make a pipe");
  handlers_write_end = write_end();
  for (const int number : passed_signals) handle_signal(number, on_signal);
}

void Inbox::wake(int write_end) { post(write_end, {}); }

void Inbox::take(std::vector<CaughtSignal>& signals) const {
  for (CaughtSignal message; read(descriptor(), &message, sizeof message) == sizeof message;) {
    if (message.number != 0 && std::ranges::count(signals, message.number, &CaughtSignal::number) == 0)
      signals.push_back(message);
  }
}

}  // namespace convene::cli
