#pragma once

// Lets a script stay at a barrier. Its supervisor is the member, and each `convene arrive` in the script asks
// that to arrive, through a socket that the environment names.

#include <optional>
#include <thread>

#include "client/cli/object_client.hpp"

namespace convene::cli {

class PhaseServer final : public Holding {
 public:
  /// Puts the socket into this process's environment, so make it before the Supervisor.
  explicit PhaseServer(const Request& request);
  ~PhaseServer() override;

  /// Arrives as `member` whenever it is asked to, until `finish`.
  void serve(std::unique_ptr<Holding> member);

  [[nodiscard]] detail::Deadline held_until() const override { return member_->held_until(); }
  [[nodiscard]] std::stop_token lost() const override { return member_->lost(); }
  void check() override { member_->check(); }
  void finish(const Result& result) override;

 private:
  void answer(int connection, const std::stop_token& stop);

  int listener_;
  std::unique_ptr<Holding> member_;
  bool has_unreported_phase_ = false;  // It completed just as its caller was killed. The next one is told.
  std::jthread thread_;
};

/// As `Holding::arrive`, for the member that this process runs under. Unset if it runs under none of that
/// barrier.
std::optional<bool> arrive_through_supervisor(const Request& request);

}  // namespace convene::cli
