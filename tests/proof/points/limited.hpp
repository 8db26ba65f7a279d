#pragma once

#include <array>
#include <convene/convene.hpp>
#include <cstdint>
#include <optional>
#include <string_view>

#include "shm/kinds/tasks.hpp"
#include "tests/proof/points/simulation.hpp"
#include "tests/support/sync.hpp"

namespace convene::proof {

/// A Semaphore of two slots, or a group with a limit of two, named "l". Its ledger fails the trial if there
/// are ever more holders, if two have one slot, or if a token does not grow.
class Limited {
 public:
  static constexpr std::int64_t size = 2;

  /// A permit or a task.
  struct Hold {
    Permit permit{};
    Task task{};
    std::int64_t entry = -1;  // In the ledger.
  };

  explicit Limited(Kind kind);

  /// The bare calls, for a victim to make between its marks.
  [[nodiscard]] std::optional<Hold> take(std::string_view label = {},
                                         std::chrono::nanoseconds timeout = forever) const;
  static void give_back(Hold& hold);

  /// Put a holder in the ledger, and take it out.
  void note(Hold& hold) const;
  void forget(Hold& hold) const;

  /// Both steps together. Leaving twice does nothing.
  [[nodiscard]] Hold enter(std::string_view label = "ours") const;
  void leave(Hold& hold) const;

  /// How many have been noted so far, which tells the order of service.
  [[nodiscard]] int served() const { return ledger_->served; }
  [[nodiscard]] bool is_held_by(pid_t pid) const;
  [[nodiscard]] shm::Tasks& tasks() const { return *tasks_; }

  /// Every slot can be taken at once, and no more, and the queue works.
  void expect_all_free() const;

 private:
  struct Ledger {
    std::array<bool, size> held;
    std::array<std::uint64_t, size> tokens;
    int served;
  };

  std::optional<Semaphore> semaphore_;
  std::optional<WaitGroup> group_;
  shm::Tasks* tasks_;
  test::Scratch<Ledger> ledger_;
};

/// Waits for room, in a fiber, and then holds it.
struct RoomWaiter {
  explicit RoomWaiter(const Limited& limited) : fiber([&] { hold = limited.enter(); }) {}

  [[nodiscard]] bool served() const { return fiber.ended(); }

  Limited::Hold hold;
  Fiber fiber;
};

}  // namespace convene::proof
