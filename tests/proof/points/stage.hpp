#pragma once

#include <gtest/gtest.h>

#include <convene/convene.hpp>
#include <functional>
#include <optional>
#include <string_view>

#include "tests/proof/points/simulation.hpp"
#include "tests/proof/points/tracee.hpp"
#include "tests/support/expect.hpp"
#include "tests/support/sync.hpp"

namespace convene::proof {

/// Long enough for a sleeper's tick to come, and for one more.
inline constexpr auto a_while = 200ms;

/// One trial: a victim is killed or stopped at one point of an operation. A scenario goes
///
///   set up;  cast(victim);  interrupt();  the others go on;  resume();  check the outcome.
class Stage {
 public:
  enum class Fate { recorded, killed, stopped };

  Stage(Trace& trace, Fate fate, std::size_t point) : trace_(trace), fate_(fate), point_(point) {}

  /// Starts the victim, and runs it up to its first `mark`. Its second one ends the operation.
  void cast(const std::function<void()>& victim) { victim_.emplace(victim); }
  void cast(pid_t child) { victim_.emplace(child); }

  /// Runs the victim to this trial's point, and kills or stops it there. `cue` is what the victim waits for.
  /// It runs once: when the victim is about to sleep for the `sleeps`th time, or else after the interruption.
  void interrupt(const std::function<void()>& cue = {}, int sleeps = 1);

  /// Lets a stopped victim run to its exit. `cue` runs if it is about to sleep.
  void resume(const std::function<void()>& cue = {});

  [[nodiscard]] pid_t pid() const { return victim_->pid(); }
  [[nodiscard]] bool killed() const { return fate_ == Fate::killed; }
  /// Whether the operation has returned.
  [[nodiscard]] bool finished() const { return finished_; }
  /// Whether the victim got its cue in its sleep.
  [[nodiscard]] bool slept() const { return slept_; }

  /// Lets the fibers react. An operation that has finished must have rung them; else they get their ticks.
  void let_others_react() const { finished_ ? answer_rings() : pass(a_while); }

 private:
  Trace& trace_;
  Fate fate_;
  std::size_t point_;
  std::optional<Tracee> victim_;
  bool finished_ = false;
  bool slept_ = false;
};

/// Records the operation of a scenario, and then runs a kill trial and a stop trial for its points.
///
/// Kills at two points have the same outcome if no instruction between them writes shared memory or makes a
/// system call. So have stops, if none reads shared memory or the clock either. One point of each such class
/// is tried, or every point if $CONVENE_EVERY_INSTRUCTION is set.
void at_every_point(const std::function<void(Stage&)>& scenario);

/// Runs `body` in a process that is killed at its first `mark` or sleep. Returns its pid.
pid_t die_in(const std::function<void()>& body);

/// Whether `action` returns. Otherwise it must throw `refusal`.
bool succeeds_or(Errc refusal, const std::function<void()>& action);

/// Checks that, after recovery, other processes occupy no slot of the object but with failure records.
void expect_no_leak(std::string_view name);

}  // namespace convene::proof
