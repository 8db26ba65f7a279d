#pragma once

#include <coroutine>
#include <exception>
#include <optional>
#include <utility>

namespace convene::daemon {

template <class Value>
struct Returned {
  void return_value(Value result) { value = std::move(result); }
  Value take() { return std::move(*value); }
  std::optional<Value> value;
};

template <>
struct Returned<void> {
  void return_void() {}
  void take() {}
};

/// A coroutine, which starts when it is awaited. Await it as a whole statement or initializer, with named
/// arguments: GCC 12 mishandles some temporaries in an expression that suspends.
template <class Value = void>
class [[nodiscard]] Async {
 public:
  struct promise_type : Returned<Value> {
    struct ResumeCaller : std::suspend_always {
      std::coroutine_handle<> await_suspend(std::coroutine_handle<promise_type> self) noexcept {
        return self.promise().caller;
      }
    };

    Async get_return_object() { return Async(std::coroutine_handle<promise_type>::from_promise(*this)); }
    std::suspend_always initial_suspend() { return {}; }
    ResumeCaller final_suspend() noexcept { return {}; }
    void unhandled_exception() { error = std::current_exception(); }

    std::coroutine_handle<> caller = std::noop_coroutine();
    std::exception_ptr error;
  };

  Async(Async&& other) noexcept : handle_(std::exchange(other.handle_, {})) {}
  Async& operator=(Async&&) = delete;
  ~Async() {
    if (handle_) handle_.destroy();
  }

  /// Runs it up to its first suspension, with nobody awaiting it.
  void start() { handle_.resume(); }

  [[nodiscard]] bool await_ready() const { return false; }
  std::coroutine_handle<> await_suspend(std::coroutine_handle<> caller) {
    handle_.promise().caller = caller;
    return handle_;
  }
  Value await_resume() {
    if (handle_.promise().error) std::rethrow_exception(handle_.promise().error);
    return handle_.promise().take();
  }

 private:
  explicit Async(std::coroutine_handle<promise_type> handle) : handle_(handle) {}

  std::coroutine_handle<promise_type> handle_;
};

/// What the event loop's queue takes as the tag of a gRPC operation. It fires when the operation completes.
class Tag {
 public:
  Tag() = default;
  Tag(const Tag&) = delete;
  Tag& operator=(const Tag&) = delete;
  virtual ~Tag() = default;
  virtual void fire(bool ok) = 0;
};

/// A Tag that one coroutine awaits.
class Signal final : public Tag {
 public:
  void fire(bool ok) override {
    ok_ = ok;
    waiter_.resume();
  }

  /// Awaiting this gives what was passed to `fire`.
  auto fired() {
    struct Awaiter : std::suspend_always {
      void await_suspend(std::coroutine_handle<> waiter) const { signal->waiter_ = waiter; }
      bool await_resume() const { return signal->ok_; }
      Signal* signal;
    };
    return Awaiter{{}, this};
  }

 private:
  std::coroutine_handle<> waiter_;
  bool ok_ = false;
};

}  // namespace convene::daemon
