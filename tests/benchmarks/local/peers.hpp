#pragma once

// The tools that convene is compared with, each written as its own users would.

#include <pthread.h>
#include <sys/sem.h>

#include <array>
#include <boost/interprocess/sync/interprocess_condition.hpp>
#include <boost/interprocess/sync/interprocess_mutex.hpp>
#include <boost/interprocess/sync/scoped_lock.hpp>
#include <cerrno>
#include <mutex>
#include <string>
#include <system_error>

#include "tests/benchmarks/local/trial.hpp"
#include "tests/support/process.hpp"

namespace convene::bench {

struct BoostTools {
  using Mutex = boost::interprocess::interprocess_mutex;
  using Lock = boost::interprocess::scoped_lock<Mutex>;
  using Condition = boost::interprocess::interprocess_condition;
};

struct PthreadTools {
  struct Mutex {
    Mutex() {
      pthread_mutexattr_t attributes;
      pthread_mutexattr_init(&attributes);
      pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
      pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
      pthread_mutex_init(&native, &attributes);
    }
    void lock() { mend(pthread_mutex_lock(&native)); }
    void unlock() { pthread_mutex_unlock(&native); }
    void mend(int result) {
      if (result == EOWNERDEAD) pthread_mutex_consistent(&native);
    }
    pthread_mutex_t native{};
  };
  using Lock = std::unique_lock<Mutex>;
  struct Condition {
    Condition() {
      pthread_condattr_t attributes;
      pthread_condattr_init(&attributes);
      pthread_condattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
      pthread_cond_init(&native, &attributes);
    }
    template <class Predicate>
    void wait(Lock& lock, Predicate ready) {
      while (!ready()) lock.mutex()->mend(pthread_cond_wait(&native, &lock.mutex()->native));
    }
    void notify_one() { pthread_cond_signal(&native); }
    void notify_all() { pthread_cond_broadcast(&native); }
    pthread_cond_t native{};
  };
};

/// A WaitGroup from a mutex and a condition. Its tasks have no owner, so a death hangs it.
template <class Tools>
class LockedGroup {
 public:
  void add(int delta) {
    const typename Tools::Lock lock(state_->mutex);
    state_->count += delta;
    if (state_->count == 0) state_->zero.notify_all();
  }
  void done() { add(-1); }
  void wait() {
    typename Tools::Lock lock(state_->mutex);
    state_->zero.wait(lock, [&] { return state_->count == 0; });
  }
  void start_and_done() {
    add(1);
    done();
  }
  void claim_and_done() { done(); }

 private:
  struct State {
    typename Tools::Mutex mutex;
    typename Tools::Condition zero;
    int count = 0;
  };
  test::Scratch<State> state_;
};

/// A WaitGroup from a System V semaphore. SEM_UNDO counts off the tasks of the dead, as if they had
/// succeeded.
class SystemVGroup {
 public:
  SystemVGroup() = default;
  SystemVGroup(const SystemVGroup&) = delete;
  SystemVGroup& operator=(const SystemVGroup&) = delete;
  ~SystemVGroup() { semctl(id_, 0, IPC_RMID); }

  void add(int delta, short flags = 0) {
    sembuf operation{0, static_cast<short>(delta), flags};
    if (semop(id_, &operation, 1) != 0) throw std::system_error(errno, std::generic_category(), "semop");
  }
  void done() { add(-1); }
  void wait() { add(0); }
  void start_and_done() {
    add(1, SEM_UNDO);
    add(-1, SEM_UNDO);
  }
  void claim_and_done() { done(); }

 private:
  int id_ = semget(IPC_PRIVATE, 1, 0600);
};

/// Go's `sync` inside one process, for scale: see go/main.go.
inline std::function<Cost()> in_go(const std::string& work, int size = 1) {
  return [=] { return Cost{.wall = std::stod(test::run({GO_PEER_PATH, work, std::to_string(size)}).out)}; };
}

}  // namespace convene::bench
