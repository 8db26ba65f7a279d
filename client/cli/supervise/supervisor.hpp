#pragma once

#include <convene/error.hpp>
#include <functional>
#include <memory>
#include <optional>
#include <set>

#include "client/cli/object_client.hpp"
#include "client/cli/request.hpp"
#include "client/cli/supervise/background.hpp"
#include "client/cli/supervise/inbox.hpp"
#include "client/local/keeper.hpp"
#include "client/local/restarts.hpp"

namespace convene::cli {

/// `--label`, or else CMD.
std::string label_of(const Request& request);

/// Runs CMD as it would run without convene, for as long as a `Holding` is ours. keeper.hpp shows the
/// processes.
class Supervisor {
 public:
  /// Throws if no command can be supervised here, so make it before taking the holding.
  explicit Supervisor(const Request& request);

  /// This process, as it was at the start.
  [[nodiscard]] const detail::ProcEntry& self() const { return self_; }

  /// For `--then`: once CMD is ready, it runs under a task of that client's group, which is open.
  void pass_to(std::unique_ptr<ObjectClient> then) { then_ = std::move(then); }

  /// Runs CMD, finishes the holding with its result, and returns the exit code. Under `go` there is a
  /// `background`.
  int run(std::unique_ptr<Holding> holding, Background* background = nullptr);
  /// The same for a process that goes on to run others. `attempt` is for $CONVENE_ATTEMPT.
  int run_one_of_many(std::unique_ptr<Holding> holding, const Inbox& inbox, std::int64_t attempt);
  /// Afterwards: the signal that has asked this process to stop, if any.
  [[nodiscard]] std::optional<CaughtSignal> stop_signal() const { return stop_signal_; }

 private:
  using Keeper = detail::Keeper;
  using Reach = detail::Reach;

  struct Stop {
    int signal;
    Reach reach;
    detail::Deadline kill_at;
  };

  // What the signals so far mean for one attempt at CMD.
  struct Attempt {
    std::optional<Stop> stop;       // Set once the job has been asked to stop,
    std::set<detail::ProcId> told;  // and who has been asked.
    std::set<int> sent_to_group;    // The signals that the whole process group has had.
    bool got_hangup = false;
  };

  std::unique_ptr<Holding> hold(std::unique_ptr<Holding> holding);
  void see_job_through();
  void settle_leftovers();
  [[nodiscard]] bool will_restart(int status) const;
  [[nodiscard]] bool pause_for_restart();
  void await(const std::function<bool()>& condition, detail::Deadline deadline = detail::never);
  void check_holding();
  void check_readiness();
  [[nodiscard]] std::unique_ptr<Holding> begin_second_task();
  void on_loss(const Error& error);
  void handle_signals();
  [[nodiscard]] Reach reach_of(const CaughtSignal& signal);
  [[nodiscard]] bool is_service_manager(pid_t sender) const;
  void stop_job(int signal, Reach reach);
  void stop_job_after_death_by(int signal);
  [[nodiscard]] bool is_holding() const { return holding_ && !loss_; }
  [[nodiscard]] bool has_reached(Keeper::Stage stage) const { return keeper_->stage() >= stage; }
  [[nodiscard]] std::optional<std::string> failure_of(const detail::Ending& ending) const;
  int conclude(const detail::Ending& ending);

  const Request& request_;
  detail::ProcEntry self_;
  detail::Launch launch_;
  detail::Restarts restarts_;
  bool awaits_ready_;
  Background* background_ = nullptr;
  std::optional<Inbox> own_inbox_;
  const Inbox* inbox_ = nullptr;
  std::unique_ptr<ObjectClient> then_;
  std::unique_ptr<Holding> holding_;  // Outlives the keeper. Null once CMD is ready, but for `--then`.
  std::optional<std::stop_callback<std::function<void()>>> wake_when_lost_;
  std::optional<Keeper> keeper_;

  std::chrono::nanoseconds check_interval_{};
  detail::Deadline next_check_;
  std::optional<Error> loss_;  // Why the holding was lost.

  std::vector<CaughtSignal> caught_;  // Not yet passed on.
  Attempt attempt_;
  bool asked_to_stop_ = false;
  std::optional<CaughtSignal> stop_signal_;
  bool saw_ctrl_c_ = false;
  bool gave_up_on_leftovers_ = false;
  std::optional<std::string> hand_over_failure_;
};

}  // namespace convene::cli
