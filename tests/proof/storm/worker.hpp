#pragma once

#include <array>
#include <atomic>
#include <convene/convene.hpp>
#include <cstdint>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include "tests/proof/storm/visits.hpp"

namespace convene::proof {

/// The processes of one round. With 4 failures each, all of a round's failures are kept in full.
inline constexpr std::size_t crew_size = 12;

/// The reference model: what one worker has done to the objects, in plain numbers.
struct alignas(8) Account {
  std::uint8_t units = 0;    // Added, and neither claimed nor taken away.
  std::uint8_t held = 0;     // Running tasks.
  std::uint8_t failed = 0;   // Tasks that it failed.
  bool locked : 1 = false;   // Holds the mutex.
  bool expects : 1 = false;  // Its member is expected.
  std::uint16_t ended = 0;   // Tasks that it ended, oldest first.
  std::uint16_t commits = 0;

  bool operator==(const Account&) const = default;
};

/// A worker writes `after` before each call and `before` once it returns. So wherever it dies, one of the two
/// is the truth.
struct Ledger {
  std::atomic<Account> before;
  std::atomic<Account> after;
  std::atomic<pid_t> pid;
  std::atomic<bool> doomed;
  std::atomic<bool> owes_a_token;  // It was woken, and has not yet taken its token.
  std::atomic<std::uint32_t> calls;
};

/// The member that a worker expects, and later takes.
inline std::string member_name(const Ledger& ledger) { return std::to_string(ledger.pid); }

struct Books {
  std::array<Ledger, crew_size + 1> ledgers;  // The last is of the consumer that outlives the round.
  std::atomic<long> signals;                  // Counted before they are sent.
  std::atomic<long> wakes;
  std::atomic<int> inside;  // The Mutex guards this.
  std::atomic<int> repairs;
  std::atomic<bool> closing;
  Visits permits;
  Visits limited_tasks;
};

/// The Shared value. It is torn if `total` is not the sum of `commits`.
struct Stock {
  long total;
  std::array<long, crew_size + 1> commits;
  long tokens;  // Each comes with a signal.
};

inline constexpr std::array object_names{"group", "cond", "mutex", "stock", "slots", "limited"};

struct Objects {
  WaitGroup group = WaitGroup::open_or_create("group");
  Cond cond = Cond::open_or_create("cond");
  Mutex mutex = Mutex::open_or_create("mutex");
  Shared<Stock> stock = Shared<Stock>::open_or_create("stock");
  Semaphore slots = Semaphore::open_or_create("slots", storm_limit);
  WaitGroup limited = WaitGroup::open_or_create("limited", 0, {.limit = storm_limit});
};

/// Makes random calls, keeps its ledger, and checks what it can see at the time.
class Worker {
 public:
  Worker(const Objects& objects, Books& books, std::size_t number, std::uint64_t seed)
      : objects_(objects), books_(books), ledger_(books.ledgers[number]), number_(number), random_(seed) {}

  void make_a_call();
  /// Ends its tasks, and gives back its room, its member and its units.
  void finish();
  /// Takes tokens, in waits without a timeout, until the round closes.
  void consume();
  void use_mutex(bool patient);

 private:
  template <class Call>
  void enter(Account after, Call call);
  void begin_task();
  void end_task(bool fails);
  void change_units(int delta);
  void use_member();
  void take_room();
  void give_room_back();
  void wait_for_group();
  void produce_token();
  void take_token_beside_peers();
  void roll_back();
  void take_token(bool patient);
  void commit(Shared<Stock>::Guard& guard, long tokens);
  [[nodiscard]] bool one_in(unsigned odds) { return random_() % odds == 0; }

  const Objects& objects_;
  Books& books_;
  Ledger& ledger_;
  std::size_t number_;
  std::mt19937_64 random_;
  Account account_;
  std::vector<Task> tasks_;
  // It holds one of these two at most, so that workers cannot wait for each other in a circle.
  std::optional<Permit> permit_;
  std::optional<Task> limited_task_;
  Visit visit_;
};

}  // namespace convene::proof
