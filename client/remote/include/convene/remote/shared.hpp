#pragma once

#include <array>
#include <bit>
#include <chrono>
#include <convene/remote/objects.hpp>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <stop_token>
#include <string_view>
#include <type_traits>
#include <utility>

namespace convene::remote {

/// The part of a Shared that does not depend on the value's type.
class CONVENE_API ValueHandle : public Handle {
 protected:
  /// `initial` is null for `open`.
  ValueHandle(detail::Opening how, std::string_view name, const void* initial, std::size_t size,
              std::size_t alignment, const Options& options);

  /// Reads each new value into `value`, until `ready` accepts one. Throws `timed_out`.
  void read(void* value, const std::function<bool()>& ready, detail::Deadline deadline,
            const std::stop_token& stop) const;
  /// Reads into `value`, calls `change` and stores the result, until that meets no conflict.
  void update(void* value, const std::function<void()>& change, detail::Deadline deadline,
              const std::stop_token& stop) const;

 private:
  // Returns the digest.
  std::uint64_t fetch(void* value, std::uint64_t other_than, detail::Deadline deadline,
                      const std::stop_token& stop) const;

  std::uint32_t size_;
  std::uint32_t alignment_;
};

/// convene::Shared, whose lock a remote caller never holds. Its calls wait while a local process holds it.
/// At their `timeout` they throw `timed_out`, and at a stop request `cancelled`.
///
///   auto total = convene::remote::Shared<int>::open_or_create("total", 0, head);
///   total.update([](int& value) { ++value; });
template <class T>
class Shared : public ValueHandle {
  static_assert(std::is_trivially_copyable_v<T>, "a Shared value must be trivially copyable");
  static_assert(sizeof(T) <= max_shared_bytes, "a Shared value is limited to 1 MiB");

 public:
  static Shared create(std::string_view name = {}, const T& initial = T{}, const Options& options = {}) {
    return Shared(detail::Opening::create, name, std::addressof(initial), options);
  }
  /// Without a `linger`, a new value stays until it is removed.
  static Shared open_or_create(std::string_view name, const T& initial = T{}, const Options& options = {}) {
    return Shared(detail::Opening::open_or_create, name, std::addressof(initial), options);
  }
  /// A `T` of another size or alignment than the creator's is `wrong_kind`.
  static Shared open(std::string_view name, const Options& options = {}) {
    return Shared(detail::Opening::open, name, nullptr, options);
  }

  /// The last commit.
  [[nodiscard]] T get(std::chrono::nanoseconds timeout = forever, const std::stop_token& stop = {}) const {
    return wait([](const T&) { return true; }, timeout, stop);
  }

  /// Commits what `change` makes of the value, and returns that. `change` takes a `T&`, or returns the new
  /// value. It is called again after a conflict, and nothing is stored if it throws. After `unavailable`, the
  /// update may have taken effect.
  template <class Change>
  T update(Change change, std::chrono::nanoseconds timeout = forever,
           const std::stop_token& stop = {}) const {
    T value = blank();
    const auto apply = [&] {
      if constexpr (std::is_void_v<std::invoke_result_t<Change&, T&>>) {
        change(value);
      } else {
        value = change(value);
      }
    };
    ValueHandle::update(std::addressof(value), apply, detail::deadline_after(timeout), stop);
    return value;
  }

  /// Returns the first value that `ready` accepts. It needs no signal. It may miss values that are soon
  /// replaced, but never the last.
  template <class Predicate>
  T wait(Predicate ready, std::chrono::nanoseconds timeout = forever,
         const std::stop_token& stop = {}) const {
    T value = blank();
    read(
        std::addressof(value), [&] { return static_cast<bool>(ready(std::as_const(value))); },
        detail::deadline_after(timeout), stop);
    return value;
  }

 private:
  Shared(detail::Opening how, std::string_view name, const T* initial, const Options& options)
      : ValueHandle(how, name, initial, sizeof(T), alignof(T), options) {}

  // `T` may have no default constructor.
  static T blank() { return std::bit_cast<T>(std::array<std::byte, sizeof(T)>{}); }
};

}  // namespace convene::remote
