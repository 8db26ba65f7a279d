#pragma once

#include <convene/error.hpp>
#include <deque>
#include <map>
#include <optional>

#include "client/remote/connection.hpp"

namespace convene::remote {

/// Keeps a client from failing over between daemons that do not serve the same objects, where each would
/// grant the same slot. No daemon of a list is used before it has said which store it serves, nor while two
/// differ.
class Stores {
 public:
  explicit Stores(std::deque<Connection>& daemons) : daemons_(daemons) {}

  /// Moves `index` on to a daemon that may be used, or else returns how the attempt has failed.
  std::optional<AttemptResult> choose(std::size_t& index, Deadline deadline, const std::stop_token& stop);

 private:
  std::vector<AttemptResult> ask_all(Deadline deadline, const std::stop_token& stop);
  [[nodiscard]] std::optional<Error> conflict() const;

  std::deque<Connection>& daemons_;
  std::mutex mutex_;
  std::map<std::size_t, std::string> ids_;  // The last answer of each. Empty from one that is too old to say.
};

}  // namespace convene::remote
