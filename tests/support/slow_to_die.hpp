#pragma once

#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <optional>
#include <thread>

#include "tests/support/process.hpp"
#include "tests/support/sync.hpp"
#include "tests/support/temp_dir.hpp"

namespace convene::test {

// Goes on in another thread. The first one exits as the kernel sees it, which leaves it a zombie.
[[noreturn]] inline void leave_first_thread(const std::function<void()>& rest) {
  std::thread(rest).detach();
  ::syscall(SYS_exit, 0);
  std::abort();
}

// A process that stays between its last instruction and the end of its seats until `let_go`. Freeing
// gigabytes does that to a real one. This one has to close a pipe, whose lock a helper holds while it splices
// from a silent socket.
class SlowToDie {
 public:
  template <class Take>
  explicit SlowToDie(Take take, bool on_first_thread = true) {
    EXPECT_EQ(::socketpair(AF_UNIX, SOCK_STREAM, 0, line_.data()), 0);
    const Handshake taken;
    const auto stay = [&] {
      taken.post();
      hang();
    };
    process_.emplace([&] {
      start_helper();
      [[maybe_unused]] const auto kept = take();
      on_first_thread ? stay() : leave_first_thread(stay);
    });
    taken.wait();
  }
  SlowToDie(const SlowToDie&) = delete;
  SlowToDie& operator=(const SlowToDie&) = delete;

  ~SlowToDie() {
    let_go();
    for (const int end : line_) ::close(end);
  }

  [[nodiscard]] pid_t pid() const { return process_->pid(); }
  void kill() const { process_->signal(SIGKILL); }
  void let_go() const { ::shutdown(line_[0], SHUT_RDWR); }

 private:
  void start_helper() const {
    std::array<int, 2> pipe{};
    EXPECT_EQ(::pipe(pipe.data()), 0);
    const pid_t helper = ::fork();
    if (helper == 0) {
      ::close(pipe[0]);
      ::alarm(2 * patience.count());
      ::splice(line_[1], nullptr, pipe[1], nullptr, 1, 0);
      ::_exit(0);
    }
    const std::string call = "/proc/" + std::to_string(helper) + "/syscall";
    EXPECT_TRUE(eventually([&] { return read_file(call).starts_with(std::to_string(SYS_splice) + ' '); }));
  }

  std::array<int, 2> line_{};
  std::optional<Child> process_;
};

}  // namespace convene::test
