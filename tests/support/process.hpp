#pragma once

#include <sys/types.h>

#include <atomic>
#include <chrono>
#include <csignal>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "tests/support/sync.hpp"

namespace convene::test {

/// Runs a function in a forked process, which exits with 0 when it returns. An exception that escapes is
/// printed, counts in `child_failures`, and exits with 1.
///
/// The process leads a process group. If it has not been reaped, the destructor kills that group. It is also
/// killed when the thread that made it ends, so make it from a thread that outlives it.
class Child {
 public:
  explicit Child(const std::function<void()>& body);
  Child(Child&& other) noexcept;
  Child& operator=(Child&& other) noexcept;
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child();

  [[nodiscard]] pid_t pid() const { return pid_; }

  /// Reaps it and returns what a shell would: the exit code, or 128 plus the signal. Throws after `limit`.
  int wait(std::chrono::nanoseconds limit = patience);
  /// True while it runs or is stopped.
  [[nodiscard]] bool running();

  /// Sends a signal, unless it has been reaped.
  void signal(int number) const;
  /// SIGKILL, then `wait`.
  int kill();
  /// SIGSTOP. Returns once it has stopped or ended.
  void stop() const;
  void resume() const { signal(SIGCONT); }

 private:
  pid_t pid_ = 0;
  std::optional<int> status_;
};

/// What `Child::wait` returns after SIGKILL.
inline constexpr int killed = 128 + SIGKILL;

/// Exceptions that escaped a Child and, under convene_test_main, checks that failed in any forked process.
std::atomic<int>& child_failures();

/// Ends this process with SIGKILL.
[[noreturn]] void die();

/// Makes this process another user for good. Needs root; call it inside a Child.
void become(uid_t uid, gid_t gid, const std::vector<gid_t>& groups = {});

/// Replaces this process with a program, which is looked up in $PATH.
[[noreturn]] void exec(const std::vector<std::string>& argv);

/// A file in memory. Unlike a pipe it never fills, and reading it does not wait for background processes.
class Capture {
 public:
  Capture();
  Capture(const Capture&) = delete;
  Capture& operator=(const Capture&) = delete;
  ~Capture();

  /// Sends all that this process writes to `descriptor` here.
  void take_over(int descriptor) const;
  [[nodiscard]] std::string text() const;

 private:
  int descriptor_;
};

/// A program in the background, with /dev/null as its input and its output captured.
class Program {
 public:
  /// `prepare` runs in the new process just before the exec, for `setenv`, `become` and the like.
  explicit Program(const std::vector<std::string>& argv, const std::function<void()>& prepare = {});

  Child& process() { return process_; }
  /// What it has written so far.
  [[nodiscard]] std::string out() const { return out_.text(); }
  [[nodiscard]] std::string err() const { return err_.text(); }

 private:
  Capture out_;
  Capture err_;
  Child process_;
};

struct Outcome {
  int status = 0;  ///< As from `Child::wait`.
  std::string out;
  std::string err;
};

/// Runs a Program to its end.
Outcome run(const std::vector<std::string>& argv, const std::function<void()>& prepare = {},
            std::chrono::nanoseconds limit = patience);

}  // namespace convene::test
