#include "daemon/shm/event_log.hpp"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <sstream>

#include "daemon/base/log.hpp"
#include "daemon/base/metrics.hpp"
#include "shm/owner/daemon_log.hpp"

namespace convene::daemon {
namespace {

constexpr int pipe_bytes = 1 << 20;  // The most that Linux gives any user by default.

Recovery metric_of(shm::Recovery::What what) {
  using What = shm::Recovery::What;
  if (what == What::waiter || what == What::signal) return Recovery::waiter;
  if (what == What::permit || what == What::lock) return Recovery::lock;
  return what == What::lease ? Recovery::lease : Recovery::task;
}

}  // namespace

EventLog::EventLog(const RuntimeDirectory& runtime)
    : pipe_(runtime.open_file(shm::log_pipe_file, S_IFIFO), {}) {
  fcntl(pipe_.descriptor(), F_SETFL, O_NONBLOCK);
  fcntl(pipe_.descriptor(), F_SETPIPE_SZ, pipe_bytes);
  shm::divert_recoveries([](std::string_view name, const shm::Recovery& recovery) {
    report_recovery(metric_of(recovery.what), name, shm::describe(recovery));
  });
}

void EventLog::drain() const {
  int waiting = 0;
  ioctl(pipe_.descriptor(), FIONREAD, &waiting);
  std::string text(static_cast<std::size_t>(waiting), '\0');
  text.resize(
      static_cast<std::size_t>(std::max<ssize_t>(0, read(pipe_.descriptor(), text.data(), text.size()))));
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) log_warning(printable(line));
}

}  // namespace convene::daemon
