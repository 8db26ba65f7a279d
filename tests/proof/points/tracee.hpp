#pragma once

#include <sys/types.h>
#include <sys/user.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>

namespace convene::proof {

/// What an instruction does that another process could notice, or that another process could affect.
enum class Effect : std::uint8_t {
  none,
  reads,    // Shared memory or the clock.
  changes,  // Writes shared memory, or makes a system call.
};

struct Step {
  std::uint64_t address = 0;
  std::uint32_t visit = 0;  // The how-manieth arrival here. 0 where a breakpoint would not fire.
  Effect effect = Effect::none;
};

/// The instructions that a process ran between its two marks, and the one that it would have run next.
struct Trace {
  std::size_t length = 0;
  std::array<Step, 200'000> steps{};
};

/// In a traced process: the operation under test begins, and has returned.
void mark();

/// In a new child: asks to be traced by its parent.
void submit();

/// A child under ptrace, which runs only within the calls below.
class Tracee {
 public:
  /// Forks, and runs `body` up to its first mark or sleep.
  explicit Tracee(const std::function<void()>& body);
  /// The same for a child that is about to call `submit`. Its exit is its second mark.
  explicit Tracee(pid_t child);
  Tracee(const Tracee&) = delete;
  Tracee& operator=(const Tracee&) = delete;
  ~Tracee() { kill(); }

  [[nodiscard]] pid_t pid() const { return pid_; }

  /// Single-steps to the second mark.
  void record(Trace& trace);
  /// Runs until it is about to execute `trace.steps[point]`. Throws if it strays from the trace.
  void replay(const Trace& trace, std::size_t point);
  /// Runs it to its exit. Throws unless that has status 0.
  void finish();
  /// Returns once the kernel has dropped its locks. Leaves it unreaped.
  void kill();

  /// Called, while it stands still, whenever it is about to sleep.
  std::function<void()> on_sleep;

 private:
  enum class Halt { step, mark, sleep, exit };
  Halt proceed(bool single_step);
  Halt await();
  void set_debug_register(int number, std::uint64_t value) const;

  pid_t pid_;
  user_regs_struct registers_{};
  bool gone_ = false;
};

}  // namespace convene::proof
