#include <convene/mutex.hpp>

#include "client/local/access.hpp"
#include "client/local/opening.hpp"
#include "shm/kinds/mutex_lock.hpp"

namespace convene {

using detail::object_of;

Mutex Mutex::create(std::string_view name, const Options& options) {
  return Mutex(detail::open_object(detail::Opening::create, name, shm::MutexLock::blueprint, options));
}

Mutex Mutex::open_or_create(std::string_view name, const Options& options) {
  return Mutex(
      detail::open_object(detail::Opening::open_or_create, name, shm::MutexLock::blueprint, options));
}

Mutex Mutex::open(std::string_view name, const Options& options) {
  return Mutex(detail::open_object(detail::Opening::open, name, shm::MutexLock::blueprint, options));
}

bool Mutex::lock_by(detail::Deadline deadline, const std::stop_token* stop) const {
  return object_of<shm::MutexLock>(*this).lock(deadline, stop);
}

void Mutex::unlock() const { object_of<shm::MutexLock>(*this).unlock(); }

std::optional<bool> Mutex::repair_by(const std::function<void()>& fn, detail::Deadline deadline) const {
  return object_of<shm::MutexLock>(*this).repair(fn, deadline);
}

}  // namespace convene
