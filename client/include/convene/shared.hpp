#pragma once

#include <chrono>
#include <convene/objects.hpp>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <memory>
#include <optional>
#include <stop_token>
#include <string_view>
#include <type_traits>
#include <utility>

namespace convene {

class Poller;

namespace detail {

CONVENE_API std::shared_ptr<shm::Object> open_shared(Opening how, std::string_view name, const void* initial,
                                                     std::size_t size, std::size_t alignment,
                                                     const Options& options);

/// The part of a guard that does not depend on the value's type.
class CONVENE_API ValueGuard {
 public:
  ValueGuard(ValueGuard&& other) noexcept
      : object_(std::exchange(other.object_, nullptr)),
        keep_open_(std::move(other.keep_open_)),
        process_(std::exchange(other.process_, 0)),
        unwindings_(other.unwindings_) {}
  ValueGuard& operator=(ValueGuard&& other) noexcept;
  ValueGuard(const ValueGuard&) = delete;
  ValueGuard& operator=(const ValueGuard&) = delete;

  /// Takes the lock again after `unlock`.
  void lock() { static_cast<void>(lock_by(never, nullptr)); }
  /// Commits the value and lets go. If the caller dies inside, the commit happened whole or not at all.
  void unlock();
  /// Lets go, and takes the value back to the last commit.
  void rollback();
  [[nodiscard]] bool owns_lock() const noexcept;

 protected:
  ValueGuard(shm::Object& object, std::shared_ptr<shm::Object> keep_open)
      : object_(&object), keep_open_(std::move(keep_open)) {}
  ~ValueGuard() { leave(); }
  [[nodiscard]] void* value() const;

 private:
  template <class T>
  friend class ValueHandle;
  friend struct Access;

  [[nodiscard]] bool lock_by(Deadline deadline, const std::stop_token* stop);
  void note_locked() noexcept;
  void unlock(bool commit);
  void leave() noexcept;

  shm::Object* object_;
  std::shared_ptr<shm::Object> keep_open_;
  std::uint32_t process_ = 0;  // Who holds the lock through this guard; 0 for nobody.
  int unwindings_ = 0;
};

/// The locking of a value that guards show as a `T`.
template <class T>
class ValueHandle : public Handle {
 public:
  /// Like `std::unique_lock`, a guard must not outlive its handle, unless that was a temporary.
  /// Reaching the value without the lock throws `not_owner`. Its address is the same at every lock.
  class Guard : public ValueGuard {
   public:
    T& operator*() const { return *get(); }
    T* operator->() const { return get(); }
    [[nodiscard]] T* get() const { return static_cast<T*>(value()); }

   private:
    friend class ValueHandle;
    friend class convene::Poller;
    Guard(shm::Object& object, std::shared_ptr<shm::Object> keep_open)
        : ValueGuard(object, std::move(keep_open)) {}
    explicit Guard(ValueGuard&& guard) : ValueGuard(std::move(guard)) {}
  };

  /// Not recursive. Each lock copies the value once, to be able to go back.
  [[nodiscard]] Guard lock() const& {
    Guard guard(*object(), nullptr);
    guard.lock();
    return guard;
  }
  [[nodiscard]] Guard lock() const&& { return *lock_by(never, {}); }
  /// Here and in the timed forms, a stop request throws `cancelled`.
  [[nodiscard]] Guard lock(const std::stop_token& stop) const { return *lock_by(never, stop); }

  [[nodiscard]] std::optional<Guard> try_lock() const { return lock_by({}, {}); }

  template <class Rep, class Period>
  [[nodiscard]] std::optional<Guard> try_lock_for(std::chrono::duration<Rep, Period> timeout,
                                                  const std::stop_token& stop = {}) const {
    return lock_by(deadline_after(timeout), stop);
  }

  template <class OtherClock, class Duration>
  [[nodiscard]] std::optional<Guard> try_lock_until(std::chrono::time_point<OtherClock, Duration> time,
                                                    const std::stop_token& stop = {}) const {
    return lock_by(deadline_at(time), stop);
  }

 protected:
  using Handle::Handle;

 private:
  [[nodiscard]] std::optional<Guard> lock_by(Deadline deadline, const std::stop_token& stop) const {
    Guard guard(*object(), object());
    if (!guard.lock_by(deadline, &stop)) return std::nullopt;
    return guard;
  }
};

}  // namespace detail

/// A trivially copyable value with its lock. Unlocking commits. If the holder dies, or an exception destroys
/// the guard, the value goes back to the last commit, so nobody sees half an update.
///
///   auto total = convene::Shared<int>::open_or_create("total", 0);
///   *total.lock() += 1;
template <class T>
class Shared : public detail::ValueHandle<T> {
  static_assert(std::is_trivially_copyable_v<T>, "a Shared value must be trivially copyable");
  static_assert(sizeof(T) <= max_shared_bytes, "a Shared value is limited to 1 MiB");
  static_assert(alignof(T) <= max_shared_alignment, "a Shared value is aligned to at most 4096 bytes");

 public:
  /// The `initial` value is there before the name appears.
  static Shared create(std::string_view name = {}, const T& initial = T{}, const Options& options = {}) {
    return Shared(detail::Opening::create, name, std::addressof(initial), options);
  }
  static Shared open_or_create(std::string_view name, const T& initial = T{}, const Options& options = {}) {
    return Shared(detail::Opening::open_or_create, name, std::addressof(initial), options);
  }
  /// A `T` of another size or alignment than the creator's is `wrong_kind`.
  static Shared open(std::string_view name, const Options& options = {}) {
    return Shared(detail::Opening::open, name, nullptr, options);
  }

 private:
  Shared(detail::Opening how, std::string_view name, const T* initial, const Options& options)
      : detail::ValueHandle<T>(detail::open_shared(how, name, initial, sizeof(T), alignof(T), options)) {}
};

/// A Shared whose size and alignment are given at run time. It is the same object as a `Shared<T>` of that
/// size and alignment. A guard's `get()` points to the first byte.
class SharedBytes : public detail::ValueHandle<std::byte> {
 public:
  struct Layout {
    std::size_t size;           ///< From 1 to `max_shared_bytes`.
    std::size_t alignment = 1;  ///< A power of two, up to `max_shared_alignment`.
  };

  /// `initial` points to `layout.size` bytes. Null means zeros.
  static SharedBytes create(std::string_view name, Layout layout, const void* initial = nullptr,
                            const Options& options = {}) {
    return {detail::Opening::create, name, layout, initial, options};
  }
  static SharedBytes open_or_create(std::string_view name, Layout layout, const void* initial = nullptr,
                                    const Options& options = {}) {
    return {detail::Opening::open_or_create, name, layout, initial, options};
  }
  static SharedBytes open(std::string_view name, Layout layout, const Options& options = {}) {
    return {detail::Opening::open, name, layout, nullptr, options};
  }

  [[nodiscard]] Layout layout() const { return layout_; }

 private:
  SharedBytes(detail::Opening how, std::string_view name, Layout layout, const void* initial,
              const Options& options)
      : ValueHandle(detail::open_shared(how, name, initial, layout.size, layout.alignment, options)),
        layout_(layout) {}

  Layout layout_;
};

}  // namespace convene
