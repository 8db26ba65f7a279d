#pragma once

#include "shm/owner/doorbell.hpp"
#include "shm/owner/object.hpp"

namespace convene::shm {

/// One wait of any kind, as three steps that never block: its constructor begins it, `poll` tries to end it,
/// and its destructor cancels it, which consumes no signal, permit or lock. Three drivers run these steps:
/// `block` for a thread, a Poller for an event loop, and the daemon for a remote caller.
class Wait {
 public:
  Wait(const Wait&) = delete;
  Wait& operator=(const Wait&) = delete;
  virtual ~Wait() {
    if (slot_ != 0) give_back_slot();
  }

  /// True once the wait is over. After false, whatever may end it rings the slot, or comes by `poll_by`.
  [[nodiscard]] virtual bool poll() = 0;
  /// A cheaper `poll` for a driver that will ask again, which may miss what `poll` would find.
  [[nodiscard]] virtual bool glance() { return poll(); }
  /// For a driver at its deadline. A death may be all that stands in the way, so it looks for the dead first.
  [[nodiscard]] virtual bool poll_a_last_time();
  /// When to poll again, even if nobody rings.
  [[nodiscard]] virtual Deadline poll_by() const { return never; }
  /// `ring_all` passes this wait over unless its version is above this.
  [[nodiscard]] virtual u64 ticket() const { return 0; }
  /// Whether only `ring_all` ends it, so that it may share a relay with others of its sort.
  [[nodiscard]] virtual bool may_follow() const { return false; }
  /// Called when a sleep has ended the wait. A wait that many share helps to wake the rest.
  virtual void after_sleep() {}
  /// Whether it should hear of a death while the process is still being freed.
  [[nodiscard]] virtual bool ends_at_first_death() const { return false; }

  /// Takes a slot, unless it has one. That gives the wait a doorbell, and shows it in `status`.
  virtual void park();
  /// False where a full tmpfs has no slot, or `setuid` or `chroot` has left no way to a seat. Nobody can then
  /// ring the wait, so its driver polls it now and then.
  [[nodiscard]] bool try_park();
  /// Parks the wait for a driver that watches the file. Poll after it.
  void watch(Watching who);

  [[nodiscard]] Object& object() const { return object_; }
  /// 0 until the wait is parked.
  [[nodiscard]] u32 slot() const { return slot_; }

 protected:
  explicit Wait(Object& object) : object_(object) {}

  void borrow_slot() { slot_ = object_.borrow_slot(); }
  /// Stops using the slot, and returns it for another use.
  u32 let_go_of_slot();

  /// Runs a destructor's work on a parked wait, unless this is a forked child's copy.
  template <class Cancel>
  void cancel_with(Cancel cancel) noexcept {
    if (slot_ != 0 && process_ == this_process()) ignoring_errors(cancel);
  }

 private:
  void give_back_slot() noexcept;

  Object& object_;
  u32 slot_ = 0;
  u32 process_ = this_process();
};

/// One slot for all of a daemon's waits on a group or Barrier, which then need no slots of their own. Make it
/// before polling them.
class Watcher final : private Wait {
 public:
  explicit Watcher(Object& object) : Wait(object) { watch(Watching::daemon); }

  /// How many remote callers it stands for, as `status` shows.
  void set_waiters(std::size_t count);

 private:
  bool poll() override { return false; }
};

}  // namespace convene::shm
