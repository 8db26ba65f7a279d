#include "client/c/arguments.hpp"
#include "shm/base/kinds.hpp"
#include "shm/base/text.hpp"

using namespace convene;
using namespace convene::c;

namespace {

class CallersLock {
 public:
  explicit CallersLock(const convene_lock* given) : functions_(required(given, "the lock")) {
    required(functions_.lock, "the lock's function `lock`");
    required(functions_.unlock, "the lock's function `unlock`");
  }

  void lock() const { check(functions_.lock(functions_.self), "lock"); }
  void unlock() const { check(functions_.unlock(functions_.self), "unlock"); }

 private:
  static void check(int result, const char* function) {
    if (result == 0) return;
    throw Error(Errc::not_owner, std::string("the lock's function `") + function + "` returned " +
                                     std::to_string(result) + "; wait only while holding a lock that works");
  }

  convene_lock functions_;
};

// False at a timeout or a stop request.
template <class Lock>
bool wait_until_ready(const Cond& cond, Lock& lock, convene_condition* ready, void* context,
                      const HowToWait& how) {
  if (ready == nullptr) {
    if (how.peers != nullptr || how.stop.stop_possible()) {
      shm::throw_error(Errc::invalid_argument, cond.name(),
                       "a wait with `stop` or `peers` needs a condition; pass one as `ready`");
    }
    return cond.wait_for(lock, how.timeout) == std::cv_status::no_timeout;
  }
  const auto holds = [&] { return ready(context) != 0; };
  return how.peers != nullptr ? cond.wait_for(lock, *how.peers, how.stop, how.timeout, holds)
                              : cond.wait_for(lock, how.stop, how.timeout, holds);
}

template <class Lock>
int wait_under(convene_cond* cond, Lock&& lock, convene_condition* ready, void* context,
               const convene_wait_options* options) {
  const Cond& awaited = value_of(cond);
  const HowToWait how = read_options(options);
  if (wait_until_ready(awaited, lock, ready, context, how)) return 0;
  if (how.stop.stop_requested()) shm::throw_cancelled(awaited.name());
  return record_timeout(awaited, how);
}

}  // namespace

int convene_cond_create(const char* name, const convene_options* options, convene_cond** cond) {
  return hand_out(cond, [&] { return Cond::create(text(name), read_options(options)); });
}

int convene_cond_open_or_create(const char* name, const convene_options* options, convene_cond** cond) {
  return hand_out(cond, [&] { return Cond::open_or_create(text(name), read_options(options)); });
}

int convene_cond_open(const char* name, const convene_options* options, convene_cond** cond) {
  return hand_out(cond, [&] { return Cond::open(text(name), read_options(options)); });
}

int convene_cond_close(convene_cond* cond) { return close_handle(cond); }

int convene_cond_signal(convene_cond* cond) {
  return guarded([&] { value_of(cond).signal(); });
}

int convene_cond_broadcast(convene_cond* cond) {
  return guarded([&] { value_of(cond).broadcast(); });
}

int convene_cond_waiters(convene_cond* cond, size_t* waiters) {
  return read_into(waiters, [&] { return value_of(cond).waiters(); });
}

int convene_cond_wait_mutex(convene_cond* cond, convene_mutex* mutex, convene_condition* ready, void* context,
                            const convene_wait_options* how) {
  return guarded([&] { return wait_under(cond, value_of(mutex), ready, context, how); });
}

int convene_cond_wait_shared(convene_cond* cond, convene_shared* shared, convene_condition* ready,
                             void* context, const convene_wait_options* how) {
  return guarded([&] { return wait_under(cond, value_of(shared), ready, context, how); });
}

int convene_cond_wait_lock(convene_cond* cond, const convene_lock* lock, convene_condition* ready,
                           void* context, const convene_wait_options* how) {
  return guarded([&] { return wait_under(cond, CallersLock(lock), ready, context, how); });
}
