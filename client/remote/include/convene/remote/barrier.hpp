#pragma once

#include <chrono>
#include <convene/remote/leaseholder.hpp>
#include <convene/remote/objects.hpp>
#include <cstdint>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace convene::remote {

/// One party of a Barrier. If its lease is lost, or it is destroyed without `arrive_and_drop`, the barrier is
/// broken. One thread at a time may use it.
class CONVENE_API Member : public Leaseholder {
 public:
  Member() = default;

  /// Blocks until every party has joined and arrived, and returns the phase's number, from 0. Throws
  /// `TaskFailed` if the barrier breaks first, and `lease_expired` instead of arriving if `lost()` has
  /// stopped.
  ///
  /// A phase has one outcome for all: one that completed is a success for every member, whoever has gone
  /// since. After a timeout, `cancelled` or `unavailable`, calling again waits for the same phase, and
  /// arrives only once.
  std::uint64_t arrive_and_wait(const std::stop_token& stop = {}) {
    static_cast<void>(arrive_and_wait_by(detail::never, stop));
    return phase_ - 1;
  }

  /// False is a timeout. The arrival stands, unless no daemon could be reached.
  template <class Rep, class Period>
  [[nodiscard]] bool arrive_and_wait_for(std::chrono::duration<Rep, Period> timeout,
                                         const std::stop_token& stop = {}) {
    return arrive_and_wait_by(detail::deadline_after(timeout), stop);
  }
  template <class Clock, class Duration>
  [[nodiscard]] bool arrive_and_wait_until(std::chrono::time_point<Clock, Duration> time,
                                           const std::stop_token& stop = {}) {
    return arrive_and_wait_by(detail::deadline_at(time), stop);
  }

  /// Arrives in the phase under way, unless it already has, and leaves without breaking the barrier. Later
  /// phases have one party fewer. It does not wait for the others, and later calls do nothing.
  void arrive_and_drop();

  /// Leaves, and breaks the barrier with a reason for the others. Later calls do nothing.
  void fail(std::string_view reason) { finish_failed(reason); }

  /// The number of the phase that the next wait is for. A replacement begins with the first that has not
  /// completed.
  [[nodiscard]] std::uint64_t phase() const { return phase_; }
  /// How many places had been taken again when the phase before that one completed. All members see the same.
  [[nodiscard]] std::int64_t replacements() const { return replacements_; }

 private:
  friend class Barrier;
  Member(std::shared_ptr<Lease> lease, std::uint64_t phase, std::int64_t replacements)
      : Leaseholder(std::move(lease)), phase_(phase), replacements_(replacements) {}
  [[nodiscard]] bool arrive_and_wait_by(detail::Deadline deadline, const std::stop_token& stop);

  std::uint64_t phase_ = 0;
  std::int64_t replacements_ = 0;
  bool may_have_arrived_ = false;
};

/// convene::Barrier. Local and remote members meet at the same one.
///
///   auto step = convene::remote::Barrier::open_or_create("step-" + job, 4, head);
///   convene::remote::Member me = step.join("rank2");
///   for (int i = 0; i < n; ++i) { work(i); me.arrive_and_wait(); }
///   me.arrive_and_drop();
///
/// A barrier that an earlier run has left, with no living member, is made afresh.
class CONVENE_API Barrier : public Handle {
 public:
  /// `parties` is from 1 to `max_size`. Opening a barrier that was made with another number is `wrong_kind`.
  static Barrier create(std::string_view name, std::int64_t parties, const Options& options = {});
  static Barrier open_or_create(std::string_view name, std::int64_t parties, const Options& options = {});
  /// One party for each name, so that statuses and reports can say who has not joined.
  static Barrier create(std::string_view name, const std::vector<std::string>& members,
                        const Options& options = {});
  static Barrier open_or_create(std::string_view name, const std::vector<std::string>& members,
                                const Options& options = {});
  static Barrier open(std::string_view name, const Options& options = {});

  /// Takes the place that `label` names, else one without a name. If there is none, it throws
  /// `nothing_to_claim`. With `replace_within` it also takes a place that awaits a replacement, and waits
  /// while that may be held by the lease of a member that has died.
  [[nodiscard]] Member join(std::string_view label = {}, const std::stop_token& stop = {}) const {
    return *join_by(label, detail::never, stop);
  }
  /// Returns nothing if that wait times out.
  template <class Rep, class Period>
  [[nodiscard]] std::optional<Member> try_join_for(std::chrono::duration<Rep, Period> timeout,
                                                   std::string_view label = {},
                                                   const std::stop_token& stop = {}) const {
    return join_by(label, detail::deadline_after(timeout), stop);
  }

  /// As it was made.
  [[nodiscard]] std::int64_t parties() const { return parties_; }

 private:
  [[nodiscard]] std::optional<Member> join_by(std::string_view label, detail::Deadline deadline,
                                              const std::stop_token& stop) const;
  Barrier(std::shared_ptr<Session> session, std::string name, std::int64_t parties)
      : Handle(std::move(session), std::move(name)), parties_(parties) {}
  static Barrier make(std::string_view name, std::int64_t parties, const std::vector<std::string>& members,
                      bool exist_ok, const Options& options);

  std::int64_t parties_;
};

}  // namespace convene::remote
