#include <cxxabi.h>

#include <convene/shared.hpp>

#include "client/local/opening.hpp"
#include "shm/base/limits.hpp"
#include "shm/kinds/value_lock.hpp"

namespace convene::detail {
namespace {

// std::uncaught_exceptions, without its two calls into the runtime, which cost a third as much as the lock.
// The Itanium C++ ABI fixes this layout, and the address is the same for a thread's whole life.
int uncaught_exceptions() {
  struct Globals {
    void* caught;
    unsigned uncaught;
  };
  thread_local const Globals* globals = nullptr;
  if (globals == nullptr) globals = reinterpret_cast<const Globals*>(abi::__cxa_get_globals());
  return static_cast<int>(globals->uncaught);
}

// Grows if the thread begins to unwind, for an exception, a cancellation or `pthread_exit`.
int unwindings() { return uncaught_exceptions() + (shm::thread_is_exiting() ? 1 : 0); }

shm::ValueLock& lock_of(shm::Object* object) { return static_cast<shm::ValueLock&>(*object); }

[[noreturn]] void throw_not_holding(const shm::Object* object) {
  if (object == nullptr)
    throw Error(Errc::not_owner, "this guard was moved from; use the one that it was moved to");
  shm::throw_error(Errc::not_owner, object->name(), "this guard does not hold the lock; call lock() first");
}

}  // namespace

std::shared_ptr<shm::Object> open_shared(Opening how, std::string_view name, const void* initial,
                                         std::size_t size, std::size_t alignment, const Options& options) {
  shm::check_value_layout(name, size, alignment);
  return open_object(
      how, name,
      shm::ValueLock::blueprint(static_cast<shm::u32>(size), static_cast<shm::u32>(alignment), initial),
      options);
}

ValueGuard& ValueGuard::operator=(ValueGuard&& other) noexcept {
  if (this != &other) {
    leave();
    object_ = std::exchange(other.object_, nullptr);
    keep_open_ = std::move(other.keep_open_);
    process_ = std::exchange(other.process_, 0);
    unwindings_ = other.unwindings_;
  }
  return *this;
}

bool ValueGuard::owns_lock() const noexcept { return process_ == shm::this_process(); }

bool ValueGuard::lock_by(Deadline deadline, const std::stop_token* stop) {
  if (object_ == nullptr) throw_not_holding(object_);
  if (owns_lock()) {
    shm::throw_error(Errc::invalid_argument, object_->name(),
                     "this guard already holds the lock; unlock it first");
  }
  if (!lock_of(object_).lock(deadline, stop)) return false;
  note_locked();
  return true;
}

void ValueGuard::note_locked() noexcept {
  unwindings_ = unwindings();
  process_ = shm::this_process();
}

void ValueGuard::unlock() { unlock(true); }

void ValueGuard::rollback() { unlock(false); }

void ValueGuard::unlock(bool commit) {
  if (process_ == 0) throw_not_holding(object_);
  if (std::exchange(process_, 0) == shm::this_process()) lock_of(object_).unlock(commit);
}

void* ValueGuard::value() const {
  if (!owns_lock()) throw_not_holding(object_);
  return object_->value();
}

void ValueGuard::leave() noexcept {
  if (std::exchange(process_, 0) != shm::this_process()) return;
  lock_of(object_).unlock(unwindings() <= unwindings_);
}

}  // namespace convene::detail
