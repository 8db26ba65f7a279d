#pragma once

#include <chrono>
#include <condition_variable>
#include <convene/options.hpp>
#include <memory>
#include <mutex>
#include <stop_token>
#include <string>
#include <unordered_map>
#include <vector>

namespace convene::remote {

using detail::Clock;
using detail::Deadline;

class Session;

struct Lease {
  std::string group;
  std::string id;
  Clock::duration ttl{};
  /// When the last request that the daemon granted was sent. It granted it later, so the holder gives the
  /// lease up before the daemon does.
  Deadline confirmed{};
  /// Finish is under way, so a renewal that finds the lease gone proves nothing.
  bool finishing = false;
  std::stop_source lost{};
};

/// The leases of one session. One thread renews them all together, and runs only while there is a need.
/// `confirmed` and `finishing` of the leases in here belong to `mutex_`.
class Leases {
 public:
  void hold(const std::shared_ptr<Session>& session, const std::shared_ptr<Lease>& lease);
  void begin_finish(Lease& lease);
  void drop(const Lease& lease);

 private:
  using List = std::vector<std::shared_ptr<Lease>>;
  using Lock = std::unique_lock<std::mutex>;

  void keep_alive(Session& session);
  bool renew(Session& session, const List& batch, Deadline deadline, Lock& lock);
  void lose(const List& leases, Lock& lock);

  std::mutex mutex_;
  std::condition_variable changed_;
  std::unordered_map<std::string, std::shared_ptr<Lease>> held_;
  bool running_ = false;
  Deadline wake_at_{};
};

}  // namespace convene::remote
