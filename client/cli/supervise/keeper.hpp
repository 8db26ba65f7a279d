#pragma once

// The processes around CMD, and how CMD never outlives what it runs under.
//
//   supervisor   holds the task or lock, and its pid is the one on record. It makes all the decisions.
//     keeper     starts CMD and adopts its orphans. It kills them all if the supervisor dies or falls silent.
//       CMD      is in the caller's process group, so that the terminal treats it as part of the caller's
//       job.
//     witness    only stays in that process group, to tell whether a signal was sent to all of it.
//
// Keeper and witness share the supervisor's memory, and a local task lasts as long as its owner's memory
// does. So if the supervisor or the keeper is killed, the other has emptied the job before anybody hears that
// the task is over. They talk through the atomics below, and wake a helper by sending it SIGCHLD.

#include <pthread.h>
#include <sys/types.h>

#include <atomic>
#include <convene/options.hpp>
#include <csignal>
#include <string>
#include <vector>

#include "client/cli/supervise/inbox.hpp"
#include "client/cli/supervise/job.hpp"

namespace convene::cli {

/// What CMD is started with.
struct Launch {
  std::vector<std::string> command;
  std::vector<std::string> variables;  ///< As "NAME=value". They are added to our environment.
  bool ignore_sigchld = false;
  Job job;                    ///< But for its `command`.
  detail::Deadline deadline;  ///< See `Keeper::set_deadline`.
};

struct Ending {
  int start_error = 0;       ///< The `errno` if CMD could not be started.
  int status = 0;            ///< As from `waitpid`.
  bool killed = false;       ///< The keeper killed CMD.
  bool keeper_died = false;  ///< `status` is the keeper's.
};

/// The supervisor's end of a keeper.
class Keeper {
 public:
  /// Only ever advances, and may skip steps.
  enum class Stage {
    starting,
    running,
    leftovers,  ///< CMD has ended, and others of the job still run.
    over,       ///< The job is empty or was released, and the helpers are gone.
  };

  /// Wakes the inbox at each new stage.
  Keeper(Launch launch, const Inbox& inbox);
  Keeper(const Keeper&) = delete;
  Keeper& operator=(const Keeper&) = delete;
  /// Kills what still runs, and waits for it.
  ~Keeper();

  [[nodiscard]] Stage stage() const { return stage_; }
  /// From `running` on.
  [[nodiscard]] const Job& job() const { return launch_.job; }
  [[nodiscard]] ProcId proc_id() const { return proc_id_; }
  [[nodiscard]] pid_t command_pid() const { return command_pid_; }
  [[nodiscard]] bool has_started() const { return command_pid_ != 0; }
  /// How CMD ended, from `leftovers` on.
  [[nodiscard]] int command_status() const { return command_status_; }
  /// Once it is `over`.
  [[nodiscard]] Ending ending() const;

  /// The keeper kills the job at that time, even if the supervisor is stopped.
  void set_deadline(detail::Deadline deadline);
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

  // In the supervisor.
  void give(Order order);
  bool ask(Helper& helper, int signal) const;
  void host();
  // In the keeper.
  int keep();
  pid_t start_command();
  void start_witness();
  void watch();
  bool reap();
  // In the witness.
  int witness();

  Launch launch_;
  std::vector<char*> arguments_;
  std::vector<char*> environment_;
  int inbox_;
  pid_t supervisor_;
  sigset_t command_mask_{};
  char* witness_stack_ = nullptr;
  pthread_t host_{};

  Helper keeper_;
  Helper witness_;
  std::atomic<Order> order_ = Order::none;
  std::atomic<detail::Deadline> deadline_;

  // Each of these is written before the stage from which it is read.
  std::atomic<Stage> stage_ = Stage::starting;
  pid_t command_pid_ = 0;
  ProcId proc_id_{};
  int command_status_ = 0;
  int keeper_status_ = 0;
  int start_error_ = 0;
  bool killed_ = false;
};

}  // namespace convene::cli
