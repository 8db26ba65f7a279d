#pragma once

#include <convene/error.hpp>
#include <functional>
#include <memory>
#include <optional>
#include <set>

#include "client/cli/object_client.hpp"
#include "client/cli/request.hpp"
#include "client/cli/supervise/background.hpp"
#include "client/cli/supervise/keeper.hpp"
#include "client/local/program.hpp"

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
  [[nodiscard]] const ProcEntry& self() const { return self_; }

  /// Runs CMD, finishes the holding with its result, and returns the exit code. Under `go` there is a
  /// `background`.
  int run(std::unique_ptr<Holding> holding, Background* background = nullptr);

 private:
  struct Stop {
    int signal;
    Reach reach;
    detail::Deadline kill_at;
  };

  void see_job_through();
  void settle_leftovers();
  void await(const std::function<bool()>& condition, detail::Deadline deadline = detail::never);
  void check_holding();
  void check_readiness();
  void on_loss(const Error& error);
  void handle_signals();
  [[nodiscard]] Reach reach_of(const CaughtSignal& signal);
  [[nodiscard]] bool is_service_manager(pid_t sender) const;
  void stop_job(int signal, Reach reach);
  void stop_job_after_death_by(int signal);
  [[nodiscard]] bool is_holding() const { return holding_ && !loss_; }
  [[nodiscard]] bool has_reached(Keeper::Stage stage) const { return keeper_->stage() >= stage; }
  [[nodiscard]] std::optional<std::string> failure_of(const Ending& ending) const;
  int conclude(const Ending& ending);

  const Request& request_;
  ProcEntry self_;
  bool caller_ignores_sigchld_;
  Background* background_ = nullptr;
  std::optional<Inbox> inbox_;
  std::optional<detail::ReadySocket> ready_socket_;
  std::unique_ptr<Holding> holding_;  // Outlives the keeper. Null once CMD is ready.
  std::optional<Keeper> keeper_;

  std::chrono::nanoseconds check_interval_{};
  detail::Deadline next_check_;
  std::optional<Error> loss_;  // Why the holding was lost.

  std::vector<CaughtSignal> caught_;  // Not yet passed on.
  std::optional<Stop> stop_;          // Set once the job has been asked to stop,
  std::set<ProcId> told_;             // and who has been asked.
  std::set<int> sent_to_group_;       // The signals that the whole process group has had.
  bool saw_ctrl_c_ = false;
  bool gave_up_on_leftovers_ = false;
};

}  // namespace convene::cli
