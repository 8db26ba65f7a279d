#pragma once

#include <sys/wait.h>

#include <algorithm>
#include <convene/options.hpp>
#include <csignal>
#include <cstdint>
#include <string>

#include "client/local/launch.hpp"

namespace convene::detail {

/// When a program that has failed is started again, under `WaitGroup::exec` and the command line alike.
class Restarts {
 public:
  explicit Restarts(std::int64_t allowed) : allowed_(allowed) {}

  /// From 1.
  [[nodiscard]] std::int64_t attempt() const { return attempt_; }

  /// Counts an attempt, and tells the program its number. Without restarts, the number of an attempt that
  /// this process is part of stays as it is.
  void begin_attempt(Launch& launch) {
    constexpr std::string_view variable = "CONVENE_ATTEMPT";
    ++attempt_;
    if (allowed_ > 0 || !launch.variable(variable)) launch.set_variable(variable, std::to_string(attempt_));
    began_ = Clock::now();
  }

  /// Whether another attempt follows one that failed with this status from `waitpid`. None follows Ctrl-C,
  /// which a program answers by dying of SIGINT or by exiting as a shell would report that.
  [[nodiscard]] bool follow(int status) const {
    const int signal = WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status) - 128;
    return attempt_ <= allowed_ && signal != SIGINT;
  }

  /// When to begin the next attempt. Call it once, when the last has ended. Others may be waiting for the
  /// program, so the pause is short unless it keeps failing soon after its start.
  [[nodiscard]] Deadline end_of_pause() {
    const Deadline now = Clock::now();
    pause_ = now - began_ >= healthy_run ? first_pause : std::clamp(2 * pause_, first_pause, longest_pause);
    return now + pause_;
  }

 private:
  static constexpr std::chrono::milliseconds first_pause{10};
  static constexpr std::chrono::milliseconds longest_pause{5000};
  static constexpr std::chrono::seconds healthy_run{10};

  std::int64_t allowed_;
  std::int64_t attempt_ = 0;
  Deadline began_;
  std::chrono::milliseconds pause_{};
};

}  // namespace convene::detail
