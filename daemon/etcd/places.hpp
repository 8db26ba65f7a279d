#pragma once

// What a new task takes over, and what becomes of the place of a task that fails.
//
// With `replace_within`, a member's failure first becomes a *vacancy*: an unclaimed unit, and a pair of keys
// under `Keys::held` whose lease times it. A failure on record is in the group's list. If a named member's
// does not fit there, it gets a key of its own, so that it can be retried too.

#include "daemon/etcd/txn_batcher.hpp"

namespace convene::daemon::etcd {

/// A unit that a new task can take. Finding it changes nothing.
struct Place {
  bool named = false;            ///< It is that of a named member.
  std::function<void()> take{};  ///< Counts it as running.
};

/// The place that belongs to the label: an expected member, a vacancy, or for a claim a failed member.
std::optional<Place> place_of_label(TxnBuilder& txn, const op::Begin& begin);
/// A new unit for a Start. Otherwise an anonymous unit, or a vacancy that has no name.
std::optional<Place> any_place(TxnBuilder& txn, const op::Begin& begin);

/// Writes or erases the key by which a task that can be replaced is found under its label.
void index_holder(TxnBuilder& txn, const Token& token, const stored::Task& task, bool present);
/// The prefix of those keys whose tasks would leave a vacancy for a caller that has no place of its label:
/// the tasks with that label or else, if it has `no_other_place`, a barrier's members without a name. Empty
/// if there are none.
std::string find_predecessors(TxnBuilder& txn, const std::string& label, bool no_other_place);

/// Opens the vacancy of a task that is about to be counted off, or else records its failure.
void vacate_or_fail(TxnBuilder& txn, const Token& token, const stored::Failure& failure);

/// The vacancies of `group` among `entries`, oldest first.
std::vector<Failure> vacancies_in(const api::RangeResponse& entries, std::uint64_t group);

}  // namespace convene::daemon::etcd
