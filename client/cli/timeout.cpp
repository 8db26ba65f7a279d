#include "client/cli/timeout.hpp"

#include <unistd.h>

#include <algorithm>

#include "client/cli/exit_codes.hpp"
#include "client/cli/output/display.hpp"
#include "client/cli/output/report.hpp"

namespace convene::cli {
namespace {

using Seconds = std::chrono::duration<double>;  // Cannot overflow when `forever` is added to.

// The time that a daemon has to report the timeout itself, and who is outstanding.
constexpr Seconds time_to_answer{1};

}  // namespace

TimeoutGuard::TimeoutGuard(const Request& request, const ObjectClient& client) : request_(request) {
  const auto retry_for = client.retry_for();
  if (!retry_for || request.timeout == forever) return;
  deadline_ = detail::deadline_after(Seconds(request.appear_timeout) +
                                     Seconds(std::max(request.timeout, *retry_for)) + time_to_answer);
  thread_ = std::jthread([this](const std::stop_token& stop) { watch(stop); });
}

void TimeoutGuard::restart() {
  const std::lock_guard lock(mutex_);
  // A timeout near zero asks whether the work is over, and that deserves an answer from a busy daemon too.
  deadline_ = detail::deadline_after(std::max<Seconds>(request_.timeout, time_to_answer) + time_to_answer);
  changed_.notify_one();
}

void TimeoutGuard::watch(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  detail::Deadline deadline;
  do {
    deadline = deadline_;
  } while (changed_.wait_until(lock, stop, deadline, [&] { return deadline_ != deadline; }));
  if (stop.stop_requested()) return;
  erase_progress();
  complain(describe_timeout(request_, std::nullopt) + ": no daemon answered");
  _exit(exit_timeout);
}

int report_timeout(const Request& request, ObjectClient& client) {
  try {
    complain(describe_timeout(request, client.status()));
  } catch (const Error& error) {
    complain(describe_timeout(request, std::nullopt) + ": " + error.what());
  }
  return exit_timeout;
}

}  // namespace convene::cli
