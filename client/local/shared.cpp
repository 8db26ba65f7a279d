#include <cxxabi.h>

#include <convene/shared.hpp>

#include "client/local/opening.hpp"
#include "shm/kinds/lock.hpp"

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

[[noreturn]] void throw_not_holding(const shm::Object* object) {
  if (object == nullptr)
    throw Error(Errc::not_owner, "this guard was moved from; use the one that it was moved to");
  shm::throw_error(Errc::not_owner, object->name(), "this guard does not hold the lock; call lock() first");
}

}  // namespace

std::shared_ptr<shm::Object> open_shared(Opening how, std::string_view name, const void* initial,
                                         std::size_t size, std::size_t alignment, const Options& options) {
  const shm::Identity identity{.kind = Kind::shared,
                               .value_size = static_cast<shm::u32>(size),
                               .value_alignment = static_cast<shm::u32>(alignment)};
  return open_object(how, name, {.identity = identity, .value = initial}, options);
}

ValueGuard& ValueGuard::operator=(ValueGuard&& other) noexcept {
  if (this != &other) {
    leave();
    object_ = std::exchange(other.object_, nullptr);
    keep_open_ = std::move(other.keep_open_);
    process_ = std::exchange(other.process_, 0);
    exceptions_ = other.exceptions_;
  }
  return *this;
}

bool ValueGuard::owns_lock() const noexcept { return process_ == shm::this_process(); }

void ValueGuard::lock() {
  if (object_ == nullptr) throw_not_holding(object_);
  if (owns_lock()) {
    shm::throw_error(Errc::invalid_argument, object_->name(),
                     "this guard already holds the lock; unlock it first");
  }
  exceptions_ = uncaught_exceptions();
  shm::Lock(*object_).acquire_value();
  process_ = shm::this_process();
}

void ValueGuard::unlock() {
  if (process_ == 0) throw_not_holding(object_);
  if (std::exchange(process_, 0) == shm::this_process()) shm::Lock(*object_).release(shm::Lock::clean);
}

void* ValueGuard::value() const {
  if (!owns_lock()) throw_not_holding(object_);
  return object_->value();
}

void ValueGuard::leave() noexcept {
  if (std::exchange(process_, 0) != shm::this_process()) return;
  shm::Lock(*object_).release(uncaught_exceptions() > exceptions_ ? shm::Lock::dirty : shm::Lock::clean);
}

}  // namespace convene::detail
