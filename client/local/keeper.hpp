#pragma once

// The processes around a program, and how the program never outlives what it runs under.
//
//   starter      holds the task or lock, and makes all the decisions. It is the command line's supervisor, or
//                any process that calls `WaitGroup::exec`.
//     keeper     starts the program and adopts its orphans. It kills them all if the starter dies.
//       program  is in the starter's process group, so that the terminal treats it as part of that job.
//     witness    only stays in that process group, to tell a supervisor whether a signal went to all of it.
//
// Keeper and witness share the starter's memory. So they cost the same for a starter of any size, and since
// a local task lasts as long as its owner's memory does, the job is empty before anybody hears that its
// starter has died. They talk through the atomics below, and a helper is woken by SIGCHLD.

#include <pthread.h>
#include <sys/types.h>

#include <array>
#include <atomic>
#include <convene/options.hpp>
#include <csignal>
#include <optional>
#include <vector>

#include "client/local/job.hpp"
#include "client/local/launch.hpp"
#include "client/local/program.hpp"

namespace convene::detail {

/// The signals that a supervisor catches and passes on.
inline constexpr std::array passed_signals{SIGHUP,  SIGINT,  SIGQUIT,  SIGTERM, SIGUSR1,
                                           SIGUSR2, SIGALRM, SIGWINCH, SIGPWR};

struct Ending {
  int start_error = 0;       ///< The `errno` if the program could not be started.
  int status = 0;            ///< As from `waitpid`.
  bool killed = false;       ///< The keeper killed the program.
  bool keeper_died = false;  ///< `status` is the keeper's.

  /// Why the task of that program has failed, if it has.
  [[nodiscard]] CONVENE_API std::optional<std::string> failure(std::string_view program,
                                                               bool awaited_ready) const;
};

/// The starter's end of a keeper.
class CONVENE_API Keeper {
 public:
  enum class Role {
    /// The starter does nothing else. So it gets a witness, and empties the job if the keeper is killed.
    for_supervisor,
    for_exec,
    for_server,  ///< As `for_exec`, but the program runs on if the starter dies.
  };

  /// Only ever advances, and may skip steps.
  enum class Stage {
    starting,
    running,
    leftovers,  ///< The program has ended, and others of the job still run.
    over,       ///< The job is empty or was released, and the helpers are gone.
  };

  /// Starts the program, and writes to `wakeup`, an eventfd, at each new stage.
  Keeper(Launch launch, Role role, int wakeup, Deadline deadline = never);
  Keeper(const Keeper&) = delete;
  Keeper& operator=(const Keeper&) = delete;
  /// Kills what still runs, and waits for it.
  ~Keeper();

  [[nodiscard]] Stage stage() const { return stage_; }
  /// From `running` on.
  [[nodiscard]] const Job& job() const { return job_; }
  [[nodiscard]] pid_t command_pid() const { return command_pid_; }
  [[nodiscard]] bool has_started() const { return command_pid_ != 0; }
  /// How the program ended, from `leftovers` on.
  [[nodiscard]] int command_status() const { return command_status_; }
  /// Once it is `over`.
  [[nodiscard]] Ending ending() const;

  /// To poll for `take_ready`, or -1.
  [[nodiscard]] int ready_descriptor() const;
  /// Whether the program has said that it is ready since the last call. See `ReadySocket::receive`.
  [[nodiscard]] bool take_ready() const;

  /// The keeper kills the job at that time, even if the starter is stopped.
  void set_deadline(Deadline deadline);
  void kill_job() { give(Order::kill); }
  /// Leaves the leftovers alone.
  void release() { give(Order::release); }

  /// Whether that helper has been sent the signal since it was last asked.
  bool keeper_got(int signal) { return ask(keeper_, signal); }
  bool witness_got(int signal) { return ask(witness_, signal); }

 private:
  enum class Order { none, kill, release };

  struct Helper {
    std::atomic<pid_t> pid = 0;
    std::atomic<int> question = 0;  // A signal's number, until the helper has set `answer`.
    std::atomic<bool> answer = false;

    void wake() const;
    void answer_question();
  };

  // In the starter.
  void give(Order order);
  bool ask(Helper& helper, int signal) const;
  void host();
  void await_helpers(pid_t keeper);
  // In the keeper.
  int keep();
  pid_t start_command();
  void start_witness();
  void watch();
  bool reap();
  // In the program's process.
  void exec_command(pid_t keeper);
  // In the witness.
  int witness();

  Launch launch_;
  Role role_;
  int wakeup_;
  pid_t starter_;
  std::optional<ReadySocket> ready_socket_;
  std::vector<char*> arguments_;
  std::vector<char*> environment_;
  char* witness_stack_ = nullptr;
  std::optional<pthread_t> host_;

  Helper keeper_;
  Helper witness_;
  std::atomic<Order> order_ = Order::none;
  std::atomic<Deadline> deadline_;

  // Each of these is written before the stage from which it is read.
  std::atomic<Stage> stage_ = Stage::starting;
  Job job_;
  pid_t command_pid_ = 0;
  int command_status_ = SIGKILL;  // No success, until the keeper knows better.
  int keeper_status_ = 0;
  int start_error_ = 0;
  bool killed_ = false;
};

}  // namespace convene::detail
