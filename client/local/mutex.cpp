#include <convene/mutex.hpp>

#include "client/local/opening.hpp"
#include "shm/kinds/lock.hpp"

namespace convene {
namespace {

constexpr shm::Blueprint mutex_blueprint{.identity = {.kind = Kind::mutex}};

}  // namespace

Mutex Mutex::create(std::string_view name, const Options& options) {
  return Mutex(detail::open_object(detail::Opening::create, name, mutex_blueprint, options));
}

Mutex Mutex::open_or_create(std::string_view name, const Options& options) {
  return Mutex(detail::open_object(detail::Opening::open_or_create, name, mutex_blueprint, options));
}

Mutex Mutex::open(std::string_view name, const Options& options) {
  return Mutex(detail::open_object(detail::Opening::open, name, mutex_blueprint, options));
}

// `locked_by` is relaxed throughout: the lock itself orders its writers.

bool Mutex::lock_by(detail::Deadline deadline) const {
  shm::Object& mutex = *object();
  if (!shm::Lock(mutex).acquire(shm::Lock::Mode::refuse_dirty, deadline)) return false;
  mutex.locked_by.store(shm::this_process(), std::memory_order_relaxed);
  return true;
}

void Mutex::unlock() const {
  shm::Object& mutex = *object();
  if (mutex.locked_by.load(std::memory_order_relaxed) == shm::this_process()) {
    mutex.locked_by.store(0, std::memory_order_relaxed);
    shm::Lock(mutex).release(shm::Lock::clean);
  } else if (!mutex.forget_inherited_lock()) {
    shm::throw_error(Errc::not_owner, mutex.name(),
                     "this process does not hold the lock; unlock only after locking");
  }
}

bool Mutex::repair_erased(const std::function<void()>& fn) const {
  shm::Lock lock(*object());
  const shm::u32 process = shm::this_process();
  const shm::u64 found = *lock.acquire(shm::Lock::Mode::repair, detail::never);
  const bool broken = found != shm::Lock::clean;
  try {
    if (broken) fn();
  } catch (...) {
    if (process == shm::this_process()) lock.release(found);
    throw;
  }
  if (process == shm::this_process()) lock.release(shm::Lock::clean);
  return broken;
}

}  // namespace convene
