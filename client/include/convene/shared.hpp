#pragma once

#include <convene/objects.hpp>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <memory>
#include <string_view>
#include <type_traits>
#include <utility>

namespace convene {

inline constexpr std::size_t max_shared_bytes = std::size_t{1} << 20;
inline constexpr std::size_t max_shared_alignment = 4096;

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
        exceptions_(other.exceptions_) {}
  ValueGuard& operator=(ValueGuard&& other) noexcept;
  ValueGuard(const ValueGuard&) = delete;
  ValueGuard& operator=(const ValueGuard&) = delete;

  /// Takes the lock again after `unlock`.
  void lock();
  /// Commits the value and lets go. If the caller dies inside, the commit happened whole or not at all.
  void unlock();
  [[nodiscard]] bool owns_lock() const noexcept;

 protected:
  ValueGuard(shm::Object& object, std::shared_ptr<shm::Object> keep_open)
      : object_(&object), keep_open_(std::move(keep_open)) {
    lock();
  }
  ~ValueGuard() { leave(); }
  [[nodiscard]] void* value() const;

 private:
  void leave() noexcept;

  shm::Object* object_;
  std::shared_ptr<shm::Object> keep_open_;
  std::uint32_t process_ = 0;  // Who holds the lock through this guard; 0 for nobody.
  int exceptions_ = 0;
};

}  // namespace detail

/// A trivially copyable value with its lock. Unlocking commits. If the holder dies, or an exception destroys
/// the guard, the value goes back to the last commit, so nobody sees half an update.
///
///   auto total = convene::Shared<int>::open_or_create("total", 0);
///   *total.lock() += 1;
template <class T>
class Shared : public detail::Handle {
  static_assert(std::is_trivially_copyable_v<T>, "a Shared value must be trivially copyable");
  static_assert(sizeof(T) <= max_shared_bytes, "a Shared value is limited to 1 MiB");
  static_assert(alignof(T) <= max_shared_alignment, "a Shared value is aligned to at most 4096 bytes");

 public:
  /// Like `std::unique_lock`, a guard must not outlive its handle, unless that was a temporary.
  /// Reaching the value without the lock throws `not_owner`. Its address is the same at every lock.
  class Guard : public detail::ValueGuard {
   public:
    T& operator*() const { return *static_cast<T*>(value()); }
    T* operator->() const { return static_cast<T*>(value()); }

   private:
    friend class Shared;
    Guard(shm::Object& object, std::shared_ptr<shm::Object> keep_open)
        : ValueGuard(object, std::move(keep_open)) {}
  };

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

  /// Not recursive. Each lock copies the value once, to be able to go back.
  [[nodiscard]] Guard lock() const& { return Guard(*object(), nullptr); }
  [[nodiscard]] Guard lock() const&& { return Guard(*object(), object()); }

 private:
  Shared(detail::Opening how, std::string_view name, const T* initial, const Options& options)
      : Handle(detail::open_shared(how, name, initial, sizeof(T), alignof(T), options)) {}
};

}  // namespace convene
