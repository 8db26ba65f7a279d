#pragma once

#include <chrono>
#include <convene/objects.hpp>
#include <convene/wait_group.hpp>
#include <cstdint>
#include <memory>
#include <optional>
#include <stop_token>
#include <string_view>

namespace convene {

/// An item that this process has taken from a Queue. If the process dies, exits or execs before it has ended
/// the item, that goes back to the front. An item may outlive its queue's handle and move between threads. A
/// forked child's copy does nothing.
class CONVENE_API Item {
 public:
  Item() = default;
  Item(Item&&) noexcept = default;
  Item& operator=(Item&& other) noexcept;
  Item(const Item&) = delete;
  Item& operator=(const Item&) = delete;

  /// An item that has not ended fails.
  ~Item() {
    if (queue_) abandon();
  }

  /// The bytes where they lie, aligned to 8. They are good until the item ends, and empty afterwards.
  [[nodiscard]] std::string_view data() const { return queue_ ? data_ : std::string_view(); }
  /// From 1, in the order of the puts.
  [[nodiscard]] std::uint64_t id() const { return id_; }
  /// From 1: how often it has been taken.
  [[nodiscard]] std::int64_t attempt() const { return attempt_; }

  /// Each of these ends this process's part, and later calls do nothing. None waits for anybody.
  void done();
  /// Final: the item is not taken again.
  void fail(std::string_view reason);
  /// Gives it back to the front. That is no death, so it does not count against `Options::attempts`.
  void retry();
  /// For work that ran in another process, which has died: counts as the death of the item's holder.
  void lose(std::string_view reason);

 private:
  friend struct detail::Access;
  void abandon() noexcept;

  std::shared_ptr<shm::Object> queue_;
  std::string_view data_;
  std::uint64_t id_ = 0;
  std::uint32_t attempt_ = 0;
  std::uint32_t slot_ = 0;
  std::uint32_t process_ = 0;
};

struct TakeOptions {
  /// When there is no item and this group has a failure on record, the take throws `TaskFailed`. So a
  /// consumer learns that its producer has died.
  const WaitGroup* peers = nullptr;
  /// A stop request ends the wait with `Errc::cancelled`.
  std::stop_token stop{};
};

/// Items of bytes, in order, between any number of processes. Every item that was put ends exactly once, as
/// done or failed, whoever is killed. Its work may begin more than once.
///
///   auto jobs = convene::Queue::open_or_create("jobs");
///   while (std::optional<convene::Item> item = jobs.take()) {
///     convert(item->data());
///     item->done();
///   }
class CONVENE_API Queue : public detail::Handle {
 public:
  /// See `Options::capacity` and `Options::attempts`.
  static Queue create(std::string_view name = {}, const Options& options = {});
  static Queue open_or_create(std::string_view name, const Options& options = {});
  static Queue open(std::string_view name, const Options& options = {});
  /// As `open_or_create`, but a queue that is `finished` is removed first, with its failures.
  static Queue open_afresh(std::string_view name, const Options& options = {});

  /// Waits for room, and happens whole or not at all. Throws `closed`, `no_space`, `cancelled` at a stop
  /// request, or `limit_reached` for an item that is larger than the capacity.
  void put(std::string_view data, const std::stop_token& stop = {}) const {
    static_cast<void>(put_by(data, detail::never, stop));
  }
  [[nodiscard]] bool try_put(std::string_view data) const { return put_by(data, {}, {}); }
  template <class Rep, class Period>
  [[nodiscard]] bool try_put_for(std::string_view data, std::chrono::duration<Rep, Period> timeout,
                                 const std::stop_token& stop = {}) const {
    return put_by(data, detail::deadline_after(timeout), stop);
  }

  /// Refuses further puts, also those that wait for room. Closing again does nothing.
  void close() const;

  /// Waits for an item. Returns nothing once the queue is `finished`. `label` names the holder in reports.
  [[nodiscard]] std::optional<Item> take(std::string_view label = {}, const TakeOptions& how = {}) const {
    return take_by(label, detail::never, how);
  }
  /// These two also return nothing at the timeout.
  [[nodiscard]] std::optional<Item> try_take(std::string_view label = {}, const TakeOptions& how = {}) const {
    return take_by(label, {}, how);
  }
  template <class Rep, class Period>
  [[nodiscard]] std::optional<Item> try_take_for(std::chrono::duration<Rep, Period> timeout,
                                                 std::string_view label = {},
                                                 const TakeOptions& how = {}) const {
    return take_by(label, detail::deadline_after(timeout), how);
  }

  /// Whether it is closed, and nothing waits or is taken. That is for good.
  [[nodiscard]] bool finished() const;

  /// Waits until every item has ended, closed or not. Throws `TaskFailed` if any has ever failed.
  void wait(const WaitOptions& how = {}) const { static_cast<void>(wait_by(detail::never, how)); }
  /// False at the timeout.
  template <class Rep, class Period>
  [[nodiscard]] bool wait_for(std::chrono::duration<Rep, Period> timeout, const WaitOptions& how = {}) const {
    return wait_by(detail::deadline_after(timeout), how);
  }

  [[nodiscard]] std::int64_t capacity() const;
  [[nodiscard]] std::int64_t attempts() const;

 private:
  using Handle::Handle;
  [[nodiscard]] bool put_by(std::string_view data, detail::Deadline deadline,
                            const std::stop_token& stop) const;
  [[nodiscard]] std::optional<Item> take_by(std::string_view label, detail::Deadline deadline,
                                            const TakeOptions& how) const;
  [[nodiscard]] bool wait_by(detail::Deadline deadline, const WaitOptions& how) const;
};

}  // namespace convene
