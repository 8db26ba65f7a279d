#include "daemon/process/environment.hpp"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <convene/error.hpp>
#include <cstdlib>
#include <future>
#include <thread>
#include <vector>

#include "daemon/base/log.hpp"

namespace convene::daemon {
namespace {

constexpr rlim_t min_descriptors = 80;
constexpr rlim_t max_descriptors = 1 << 20;
constexpr std::size_t min_stack_bytes = 1 << 20;
constexpr int min_threads = 24;

// Otherwise the first files that the daemon opens would get these numbers, and the log would be written into
// one.
void open_standard_descriptors() {
  for (int descriptor = STDIN_FILENO; descriptor <= STDERR_FILENO; ++descriptor) {
    if (fcntl(descriptor, F_GETFD) < 0) open("/dev/null", O_RDWR);
  }
}

void raise_descriptor_limit() {
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = std::min(files.rlim_max, max_descriptors);
  setrlimit(RLIMIT_NOFILE, &files);
  if (files.rlim_cur >= min_descriptors) return;
  throw Error(Errc::limit_reached, "it may open only " + std::to_string(files.rlim_cur) +
                                       " files, and needs " + std::to_string(min_descriptors) +
                                       "; raise `ulimit -Hn` or LimitNOFILE");
}

// A thread's stack is as large as `ulimit -s` by default, which may be tiny.
void raise_thread_stack_size() {
  pthread_attr_t attributes;
  std::size_t size = 0;
  pthread_getattr_default_np(&attributes);
  pthread_attr_getstacksize(&attributes, &size);
  pthread_attr_setstacksize(&attributes, std::max(size, min_stack_bytes));
  pthread_setattr_default_np(&attributes);
  pthread_attr_destroy(&attributes);
}

// gRPC aborts or hangs when it cannot start a thread, so the daemon finds that out first.
void check_thread_limit() {
  std::vector<std::jthread> threads;
  std::promise<void> release;  // Destroyed before the threads are joined, which ends their wait.
  const std::shared_future<void> released = release.get_future();
  try {
    while (std::ssize(threads) < min_threads) threads.emplace_back([released] { released.wait(); });
  } catch (const std::system_error&) {
    throw Error(Errc::limit_reached, "it can start only " + std::to_string(threads.size()) +
                                         " threads, and needs " + std::to_string(min_threads) +
                                         "; raise `ulimit -u`, `ulimit -v` or TasksMax");
  }
}

}  // namespace

sigset_t handled_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int number : {SIGTERM, SIGINT, SIGHUP}) sigaddset(&signals, number);
  return signals;
}

void prepare_process() {
  // A blocked signal is kept even for PID 1, which ignores those that have no handler.
  const sigset_t signals = handled_signals();
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  // With these two ignored, a write to a closed pipe or past `ulimit -f` just fails.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  // As PID 1 the daemon inherits every orphan. This makes the kernel reap them.
  std::signal(SIGCHLD, SIG_IGN);
  open_standard_descriptors();
  if (access("/proc/self/fd", X_OK) != 0) throw Error(Errc::unavailable, "/proc is not mounted; mount it");
  raise_descriptor_limit();
  raise_thread_stack_size();
  check_thread_limit();
}

void exit_daemon(int code) {
  flush_log();
  std::_Exit(code);
}

}  // namespace convene::daemon
