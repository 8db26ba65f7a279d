#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <convene/options.hpp>
#include <convene/status.hpp>
#include <memory>
#include <mutex>
#include <stop_token>
#include <string>
#include <unordered_map>
#include <vector>

#include "client/remote/boot_clock.hpp"

namespace convene::remote {

using detail::Clock;
using detail::Deadline;

class Session;

struct Lease {
  Lease(std::shared_ptr<Session> through, std::string name, Kind of, std::string lease,
        Clock::duration length, BootTime sent)
      : session(std::move(through)),
        object(std::move(name)),
        kind(of),
        id(std::move(lease)),
        ttl(length),
        confirmed(sent) {}

  std::shared_ptr<Session> session;
  std::string object;  ///< Its name.
  Kind kind;
  std::string id;
  Clock::duration ttl;
  /// When the last request that the daemon granted was sent. It granted it later, so the holder gives the
  /// lease up before the daemon does.
  std::atomic<BootTime> confirmed;
  /// Its holder is ending it, so a renewal that finds it gone proves nothing. Guarded by the renewer's mutex.
  bool ending = false;
  /// Its first Attach has taken effect or failed. Guarded likewise.
  bool attach_is_settled = false;
  std::stop_source lost{};
  std::stop_source released{};  ///< It is no longer renewed, because it has ended or is lost.

  [[nodiscard]] BootTime runs_out() const { return confirmed.load() + ttl; }
  /// Also true just after the process was stopped or its host suspended, before the renewer has noticed.
  [[nodiscard]] bool is_lost() const { return lost.stop_requested() || BootClock::now() >= runs_out(); }
};

/// Renews the leases of one session together, on a thread that runs only while there is a need.
class LeaseRenewer {
 public:
  explicit LeaseRenewer(Session& session) : session_(session) {}

  /// Keeps the thread running. Made before a lease is asked for, so that nobody gets one that cannot be
  /// renewed. Throws `limit_reached` if no thread can start.
  class Reservation {
   public:
    Reservation(LeaseRenewer& renewer, std::string_view subject);
    Reservation(const Reservation&) = delete;
    Reservation& operator=(const Reservation&) = delete;
    ~Reservation();

    /// Renews `lease` until it is dropped or lost. With `reconnect_within`, returns once it is attached.
    void hold(const std::shared_ptr<Lease>& lease);

   private:
    LeaseRenewer& renewer_;
  };

  void begin_ending(Lease& lease);
  void drop(Lease& lease);

 private:
  using List = std::vector<std::shared_ptr<Lease>>;
  using Lock = std::unique_lock<std::mutex>;

  void run();
  // Keeps a call of Attach open until the lease is released. Runs on a thread of the lease's own.
  void stay_attached(const std::shared_ptr<Lease>& lease);
  bool renew(const List& batch, Deadline deadline, Lock& lock);
  void lose(const List& leases, Lock& lock);

  Session& session_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::condition_variable attached_;
  std::unordered_map<std::string, std::shared_ptr<Lease>> held_;
  int reservations_ = 0;
  bool running_ = false;
  BootTime wake_at_{};
};

}  // namespace convene::remote
