#include "shm/owner/daemon_log.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "shm/base/cancellation.hpp"
#include "shm/base/text.hpp"

namespace convene::shm {
namespace {

constinit RecoveryReporter diverted_to = nullptr;

const char* outcome_of(Recovery::What what) {
  switch (what) {
    case Recovery::What::task:
      return " died; its work is recorded as lost";
    case Recovery::What::lease:
      return " let its lease run out; its work is recorded as lost";
    case Recovery::What::vacancy:
      return " was not replaced in time; its failure is recorded";
    case Recovery::What::waiter:
      return " died while waiting; its place is given up";
    case Recovery::What::signal:
      return " died after it was signalled; the signal is passed on";
    case Recovery::What::permit:
      return " died or let its lease run out; its permit is given back";
    case Recovery::What::item:
      return " died; the item goes back, unless it has had its attempts";
    case Recovery::What::lock:
      return " died holding the lock; the lock is taken from it";
  }
  return "";
}

}  // namespace

// It is opened for reading too, so that a daemon which has just gone raises no SIGPIPE. A line is shorter
// than PIPE_BUF, and so is written whole or not at all.
void log_event(const Object& object, const std::function<std::string()>& event) noexcept try {
  const NoCancellation no_cancellation;
  const std::string path = object.directory() + '/' + log_pipe_file;
  const File pipe(open(path.c_str(), O_RDWR | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY), {});
  if (struct stat status{}; !pipe || fstat(pipe.descriptor(), &status) != 0 || !S_ISFIFO(status.st_mode))
    return;
  const std::string line = quote(object.name()) + ": " + event() + '\n';
  [[maybe_unused]] const ssize_t written = write(pipe.descriptor(), line.data(), line.size());
} catch (const std::exception&) {
  return;
}

void log_recoveries(const Object& object, std::span<const Recovery> recoveries) noexcept {
  for (const Recovery& recovery : recoveries) {
    diverted_to != nullptr ? diverted_to(object.name(), recovery)
                           : log_event(object, [&] { return describe(recovery); });
  }
}

void divert_recoveries(RecoveryReporter report) { diverted_to = report; }

std::string describe(const Recovery& recovery) { return to_string(recovery.who) + outcome_of(recovery.what); }

}  // namespace convene::shm
