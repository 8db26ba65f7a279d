// The verbs for Semaphore, Mutex and Cond.

#include <array>
#include <convene/mutex.hpp>

#include "client/cli/options.hpp"
#include "client/cli/output/display.hpp"
#include "client/cli/output/report.hpp"
#include "client/cli/quantities.hpp"
#include "client/cli/supervise/supervisor.hpp"
#include "client/cli/timeout.hpp"
#include "client/cli/verbs/verbs.hpp"

namespace convene::cli {
namespace {

constexpr Option slots_option = valued<&Request::slots, parse_count>(
    "slots", "N", "How many may hold it at once (as it was made, else 1)");
constexpr Option take_option =
    valued<&Request::take, at_least<1>>("take", "N", "Take this many slots together (1)");

constexpr std::array lock_options{&slots_option, &take_option,  &timeout_option,  &linger_option,
                                  &label_option, &grace_option, &leftovers_option};
constexpr std::array repair_options{&timeout_option, &grace_option, &leftovers_option};

Mutex open_mutex(const Request& request) {
  return Mutex::open(request.name, shared_memory_options(request, Kind::mutex));
}

// A Mutex that somebody else locks and unlocks.
class BorrowedMutex : public Holding {
 public:
  explicit BorrowedMutex(const Mutex& mutex) : mutex_(mutex) {}

  void check() override { static_cast<void>(mutex_.status()); }
  void finish(const Result& /*result*/) override {}

 protected:
  const Mutex& mutex_;
};

class LockedMutex final : public BorrowedMutex {
 public:
  using BorrowedMutex::BorrowedMutex;

  // A CMD that was killed is a holder that died. Ending with the lock held says so to the next one.
  void finish(const Result& result) override {
    if (!result.was_killed) mutex_.unlock();
  }
  [[nodiscard]] std::vector<std::int64_t> slots() const override { return {0}; }
};

// Null at the timeout.
std::unique_ptr<Holding> lock_mutex(const Request& request, const Mutex& mutex) {
  try {
    return mutex.try_lock_for(request.timeout) ? std::make_unique<LockedMutex>(mutex) : nullptr;
  } catch (const Error& error) {
    if (error.errc() != Errc::owner_died) throw;
    const std::vector<Failure> deaths = mutex.status().failures;
    shm::throw_error(Errc::owner_died, request.name,
                     "its holder" +
                         (deaths.empty() ? "" : ", pid " + std::to_string(deaths.front().pid) + ",") +
                         " died; mend what it guards with: " + command_line(request, "repair") + " -- CMD");
  }
}

// Null at the timeout. If the name is that of a Mutex, it is opened into `mutex`.
std::unique_ptr<Holding> take_lock(const Request& request, ObjectClient& client,
                                   std::optional<Mutex>& mutex) {
  try {
    client.open_semaphore();
  } catch (const Error& error) {
    if (error.errc() == Errc::not_found && request.take > request.slots.value_or(1)) {
      shm::throw_error(Errc::invalid_argument, request.name,
                       "it would be made with " + counted(request.slots.value_or(1), "slot") +
                           ", too few for --take " + std::to_string(request.take) + "; give more --slots");
    }
    if (error.errc() != Errc::wrong_kind || request.slots.value_or(1) != 1 || request.take != 1) throw;
    if (client.status().kind != Kind::mutex) throw;
    mutex = open_mutex(request);
    return lock_mutex(request, *mutex);
  }
  return client.acquire(label_of(request));
}

int run_under_lock(const Request& request, const SharedClient& client) {
  std::optional<Mutex> mutex;
  Supervisor supervisor(request);
  std::unique_ptr<Holding> holding = take_lock(request, *client, mutex);
  if (!holding) return report_timeout(request, *client);
  return supervisor.run(std::move(holding));
}

int repair_mutex(const Request& request, const SharedClient& client) {
  struct CommandFailed {
    int exit_code;
  };
  const auto mutex = open_mutex(request);
  try {
    const std::optional<bool> repaired = mutex.try_repair_for(request.timeout, [&] {
      if (request.command.empty()) return;
      const int exit_code = Supervisor(request).run(std::make_unique<BorrowedMutex>(mutex));
      if (exit_code != 0) throw CommandFailed{exit_code};
    });
    if (!repaired) return report_timeout(request, *client);
    if (!*repaired) complain(shm::quote(request.name) + " needs no repair");
    return 0;
  } catch (const CommandFailed& failed) {
    complain(shm::quote(request.name) + " still needs repair, since the command failed");
    return failed.exit_code;
  }
}

int wake_one(const Request& /*request*/, const SharedClient& client) {
  client->signal();
  return 0;
}

int wake_all(const Request& /*request*/, const SharedClient& client) {
  client->broadcast();
  return 0;
}

}  // namespace

constexpr Verb lock_verb{
    .name = "lock",
    .command = Presence::required,
    .options = lock_options,
    .summary = "Run CMD under a permit of a semaphore, or under a Mutex",
    .details = R"(A missing NAME is made as a semaphore. CMD finds its slots, from 0, in $CONVENE_SLOT,
as in 0,3, and in $CONVENE_TOKEN a number greater than every earlier holder's.
Exits as CMD does, or with 124 at the timeout, without running it.

Examples:
  convene lock backup --timeout 0 -- ./backup
  convene lock gpus --slots 2 -- sh -c 'CUDA_VISIBLE_DEVICES=$CONVENE_SLOT ./train'
  convene lock table --slots 8 --take 8 -- ./rewrite   # while readers take one)",
    .run = run_under_lock};

constexpr Verb repair_verb{
    .name = "repair",
    .command = Presence::optional,
    .options = repair_options,
    .summary = "Make a Mutex usable again after its holder died",
    .details = R"(CMD runs under the lock, and only if a repair is needed. If it fails, one still is.

Example:
  convene repair index -- ./rebuild-index)",
    .run = repair_mutex};

constexpr Verb signal_verb{.name = "signal",
                           .summary = "Wake the longest waiter of a Cond",
                           .details = R"(Example:
  cp job spool/ && convene signal spool-changed)",
                           .run = wake_one};

constexpr Verb broadcast_verb{.name = "broadcast",
                              .summary = "Wake every waiter of a Cond",
                              .details = R"(Example:
  cp new.conf app.conf && convene broadcast conf-changed)",
                              .run = wake_all};

}  // namespace convene::cli
