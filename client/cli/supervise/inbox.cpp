#include "client/cli/supervise/inbox.hpp"

#include <fcntl.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <system_error>

#include "client/cli/signals.hpp"
#include "client/local/keeper.hpp"

namespace convene::cli {
namespace {

std::atomic<int> handlers_write_end{-1};

void on_signal(int number, siginfo_t* info, void* /*context*/) {
  const int saved = errno;
  const CaughtSignal message{number, info->si_pid, info->si_code == SI_KERNEL};
  // A pipe that is full wakes the supervisor anyway.
  [[maybe_unused]] const ssize_t written = write(handlers_write_end, &message, sizeof message);
  errno = saved;
}

}  // namespace

Inbox::Inbox() : wakeup_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
  if (wakeup_ < 0 || pipe2(ends_.data(), O_CLOEXEC | O_NONBLOCK) != 0)
    throw std::system_error(errno, std::generic_category(), "cannot make a pipe");
  handlers_write_end = ends_[1];
  for (const int number : detail::passed_signals) handle_signal(number, on_signal);
}

void Inbox::take(std::vector<CaughtSignal>& caught) const {
  eventfd_t count = 0;
  eventfd_read(wakeup_, &count);
  for (CaughtSignal message; read(signals(), &message, sizeof message) == sizeof message;) {
    if (std::ranges::count(caught, message.number, &CaughtSignal::number) == 0) caught.push_back(message);
  }
}

}  // namespace convene::cli
