#include <algorithm>
#include <convene/cond.hpp>

#include "client/local/access.hpp"
#include "client/local/opening.hpp"
#include "shm/base/client_support.hpp"
#include "shm/kinds/cond_wait.hpp"
#include "shm/wait/sleeper.hpp"

namespace convene {
namespace {

using detail::object_of;

constexpr std::chrono::seconds predicate_interval{1};

// The caller's lock while a wait has let go of it. As with `pthread_cond_wait`, a thread that is cancelled in
// the wait has the lock again when its own destructors run. A `catch (...)` cannot do that: inside another
// handler, it ends the process.
template <class AnyLock>
class Unlocked {
 public:
  explicit Unlocked(const AnyLock& lock) : lock_(&lock) { lock.unlock(lock.self); }
  Unlocked(const Unlocked&) = delete;
  Unlocked& operator=(const Unlocked&) = delete;

  ~Unlocked() {
    if (lock_ != nullptr)
      shm::ignoring_errors([&] { relock(); });  // Nothing may be thrown past a cancellation.
  }

  void relock() {
    const shm::NoCancellation no_cancellation;
    const AnyLock& lock = *std::exchange(lock_, nullptr);
    lock.lock(lock.self);
  }

 private:
  const AnyLock* lock_;
};

}  // namespace

Cond Cond::create(std::string_view name, const Options& options) {
  return Cond(detail::open_object(detail::Opening::create, name, shm::CondQueue::blueprint, options));
}

Cond Cond::open_or_create(std::string_view name, const Options& options) {
  return Cond(detail::open_object(detail::Opening::open_or_create, name, shm::CondQueue::blueprint, options));
}

Cond Cond::open(std::string_view name, const Options& options) {
  return Cond(detail::open_object(detail::Opening::open, name, shm::CondQueue::blueprint, options));
}

void Cond::signal() const { object_of<shm::CondQueue>(*this).signal(); }

void Cond::broadcast() const { object_of<shm::CondQueue>(*this).broadcast(); }

std::size_t Cond::waiters() const { return static_cast<std::size_t>(status().waiters); }

std::cv_status Cond::wait_once(const AnyLock& lock, const AnyPredicate& ready, detail::Deadline deadline,
                               const std::stop_token& stop, const WaitGroup* peers) const {
  shm::Group* const group = peers != nullptr ? &object_of<shm::Group>(*peers) : nullptr;
  if (const auto failure = group != nullptr ? group->failure() : std::nullopt) detail::throw_report(*failure);
  shm::CondWait wait(object_of<shm::CondQueue>(*this), group);
  for (;;) {
    // The place in line is kept while the predicate is checked.
    const detail::Deadline until =
        ready.holds != nullptr ? std::min(deadline, detail::Clock::now() + predicate_interval) : deadline;
    Unlocked unlocked(lock);
    bool withdrawn = false;
    try {
      if (!block(wait, until, stop) && (until == deadline || stop.stop_requested()))
        withdrawn = wait.withdraw();
    } catch (const std::exception&) {
      unlocked.relock();
      throw;
    }
    const bool called = !withdrawn && wait.glance();
    unlocked.relock();
    if (withdrawn) return std::cv_status::timeout;
    if (called) {
      wait.consume();
      return std::cv_status::no_timeout;
    }
    if (ready.holds(ready.self)) return std::cv_status::no_timeout;
    if (const auto& failure = wait.peers_failure()) detail::throw_report(*failure);
  }
}

}  // namespace convene
