#pragma once

#include <chrono>
#include <convene/objects.hpp>
#include <cstdint>
#include <memory>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

namespace convene {

/// One party of a Barrier, owned by this process. If the process dies, exits or execs, or the member is
/// destroyed without `arrive_and_drop`, the barrier is broken. A member may outlive its barrier's handle. One
/// thread at a time may use it. A forked child's copy is `not_owner`, and destroying it does nothing.
class CONVENE_API Member {
 public:
  Member() = default;
  Member(Member&&) noexcept = default;
  Member& operator=(Member&& other) noexcept;
  Member(const Member&) = delete;
  Member& operator=(const Member&) = delete;
  ~Member() {
    if (barrier_) abandon();
  }

  /// Blocks until every party has joined and arrived, and returns the phase's number, from 0. All that
  /// members wrote before arriving is then visible. Throws `TaskFailed` if the barrier breaks first.
  ///
  /// A phase has one outcome for all: one that completed is a success for every member, whoever has gone
  /// since. After a stop request, which throws `cancelled`, or a timeout, the arrival stands, and calling
  /// again waits for the same phase.
  std::uint64_t arrive_and_wait(const std::stop_token& stop = {}) {
    static_cast<void>(arrive_and_wait_by(detail::never, stop));
    return phase_ - 1;
  }

  /// False is a timeout.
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
  /// phases have one party fewer. It does not block, and later calls do nothing. If the caller dies inside,
  /// it has either left or broken the barrier.
  void arrive_and_drop();

  /// Leaves, and breaks the barrier with a reason for the others. Later calls do nothing.
  void fail(std::string_view reason);

  /// The number of the phase that the next wait is for. A replacement begins with the first that has not
  /// completed.
  [[nodiscard]] std::uint64_t phase() const { return phase_; }
  /// How many places had been taken again when the phase before that one completed. All members see the same.
  [[nodiscard]] std::int64_t replacements() const { return replacements_; }

 private:
  friend class Barrier;
  friend struct detail::Access;
  Member(std::shared_ptr<shm::Object> barrier, std::uint32_t slot);
  [[nodiscard]] const std::shared_ptr<shm::Object>& barrier() const;
  void arrive();
  std::uint64_t complete_phase() {
    begin_phase(phase_ + 1);
    return phase_ - 1;
  }
  void begin_phase(std::uint64_t phase);
  [[nodiscard]] bool arrive_and_wait_by(detail::Deadline deadline, const std::stop_token& stop);
  void abandon() noexcept;

  std::shared_ptr<shm::Object> barrier_;
  std::uint32_t slot_ = 0;
  std::uint32_t process_ = 0;
  std::uint64_t phase_ = 0;
  std::int64_t replacements_ = 0;
  bool arrived_ = false;
};

/// Keeps a fixed number of parties in step, and tells the survivors who died.
///
///   auto step = convene::Barrier::open_or_create("step", 4);
///   convene::Member me = step.join("rank2");
///   for (int i = 0; i < n; ++i) { work(i); me.arrive_and_wait(); }
///
/// With `Options::replace_within`, a member that fails or dies breaks it only if nobody joins in its place in
/// that time.
///
/// A barrier serves one run. Once nobody is using it, a process that started after its last member joined
/// finds its name free.
class CONVENE_API Barrier : public detail::Handle {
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

  /// Takes the place that `label` names, else one without a name, also if it awaits a replacement. If there
  /// is none, it throws `nothing_to_claim`. If the caller dies inside, the place is still free or the barrier
  /// is broken.
  [[nodiscard]] Member join(std::string_view label = {}) const;

  /// As it was made.
  [[nodiscard]] std::int64_t parties() const;

 private:
  using Handle::Handle;
};

}  // namespace convene
