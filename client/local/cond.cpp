#include <algorithm>
#include <convene/cond.hpp>

#include "client/local/opening.hpp"
#include "shm/kinds/cond_queue.hpp"
#include "shm/wait/sleeper.hpp"
#include "shm/wait/spinner.hpp"

namespace convene {
namespace {

constexpr shm::Blueprint cond_blueprint{.identity = {.kind = Kind::cond}};
constexpr std::chrono::seconds predicate_interval{1};

// A place in a Cond's line. Unless `consume` has been called, leaving passes on any signal that came.
class Place {
 public:
  Place(shm::Object& object, const std::stop_token& stop)
      : object_(object), line_(object), sleeper_(object, stop), ticket_(line_.join(sleeper_.slot())) {}
  Place(const Place&) = delete;
  Place& operator=(const Place&) = delete;

  ~Place() {
    try {
      if (!consumed_ && process_ == shm::this_process() && !withdraw())
        line_.pass_on(sleeper_.slot(), object_.seat());
    } catch (const Error&) {
      return;  // The segment is damaged, which the next call reports.
    }
  }

  /// False at the deadline or a stop request.
  bool await_call(detail::Deadline deadline) {
    const auto called = [&] { return line_.is_called(sleeper_.slot()); };
    const auto called_after_settling = [&] {
      line_.settle();
      return called();
    };
    shm::Spinner spinner(object_, deadline);
    if (called() || spinner.wait(called)) return true;
    if (!sleeper_.wait(called_after_settling, ticket_, deadline)) return false;
    if (const shm::u64 broadcast = object_.header().released.stamp(); broadcast > ticket_)
      help_ring(object_, broadcast);
    return true;
  }

  /// False if a call came first.
  bool withdraw() { return line_.withdraw(sleeper_.slot(), object_.seat()); }
  void consume() { consumed_ = true; }

 private:
  shm::Object& object_;
  shm::Line line_;
  shm::Sleeper sleeper_;
  shm::u64 ticket_;
  shm::u32 process_ = shm::this_process();
  bool consumed_ = false;
};

}  // namespace

Cond Cond::create(std::string_view name, const Options& options) {
  return Cond(detail::open_object(detail::Opening::create, name, cond_blueprint, options));
}

Cond Cond::open_or_create(std::string_view name, const Options& options) {
  return Cond(detail::open_object(detail::Opening::open_or_create, name, cond_blueprint, options));
}

Cond Cond::open(std::string_view name, const Options& options) {
  return Cond(detail::open_object(detail::Opening::open, name, cond_blueprint, options));
}

void Cond::signal() const { shm::Line(*object()).signal(); }

void Cond::broadcast() const { shm::Line(*object()).broadcast(); }

std::size_t Cond::waiters() const { return static_cast<std::size_t>(status().waiters); }

std::cv_status Cond::wait_once(const AnyLock& lock, const AnyPredicate& ready, detail::Deadline deadline,
                               const std::stop_token& stop) const {
  Place place(*object(), stop);
  for (;;) {
    // The place is kept while the predicate is checked.
    const detail::Deadline until =
        ready.holds != nullptr ? std::min(deadline, detail::Clock::now() + predicate_interval) : deadline;
    lock.unlock(lock.self);
    bool called = false;
    bool withdrawn = false;
    try {
      called = place.await_call(until);
      if (!called && (until == deadline || stop.stop_requested())) {
        withdrawn = place.withdraw();
        called = !withdrawn;
      }
    } catch (...) {
      lock.lock(lock.self);
      throw;
    }
    lock.lock(lock.self);
    if (withdrawn) return std::cv_status::timeout;
    if (called) {
      place.consume();
      return std::cv_status::no_timeout;
    }
    if (ready.holds(ready.self)) return std::cv_status::no_timeout;
  }
}

}  // namespace convene
