#pragma once

#include <map>
#include <unordered_map>

#include "daemon/service/backend.hpp"

namespace convene::daemon {

class BlockingCall;

/// The calls that are waiting, by name. They are only entries here, and take no thread. A change costs one
/// poll for each line, and one more for each call that it ends.
class ParkedCalls {
 public:
  /// Its place in its line, and then its turn among equals.
  using Position = std::pair<PendingWait::Place, std::uint64_t>;

  explicit ParkedCalls(Scheduler& scheduler);

  /// The caller then calls `changed`.
  [[nodiscard]] Position add(const std::string& name, const PendingWait::Place& place,
                             std::shared_ptr<BlockingCall> call);
  /// The caller then calls `changed`.
  void erase(const std::string& name, const Position& position);

  /// The entry of a parked Begin that `call` repeats, or null.
  [[nodiscard]] std::shared_ptr<BlockingCall>* earlier_attempt(const Call& call);

  /// Ends the calls on this name that are decided. Returns whether it has any, decided or not.
  bool changed(const std::string& name);

  [[nodiscard]] std::size_t size() const { return since_.size(); }
  /// How long the oldest has been parked. Zero if there is none.
  [[nodiscard]] Clock::duration oldest_wait() const {
    return since_.empty() ? Clock::duration() : scheduler_.now() - since_.begin()->second;
  }

  /// Drops every call unanswered, which gives up its place in the back end.
  void clear() { names_.clear(); }

 private:
  struct Name {
    std::map<Position, std::shared_ptr<BlockingCall>> calls;
    std::unordered_map<std::string, Position> beginning;  // The Begins that are in a queue, by request id.
    Scheduler::Timer poll_again;
    bool polling = false;
  };

  bool end_one(const std::string& name);
  void refresh_receipts();

  Scheduler& scheduler_;
  std::unordered_map<std::string, Name> names_;
  std::map<std::uint64_t, Deadline> since_;  // When each call was parked, by its turn.
  std::uint64_t arrivals_ = 0;
};

}  // namespace convene::daemon
