#pragma once

// What the opaque types of convene.h hold, and how a pointer to one is checked.

#include <convene/convene.h>

#include <convene/convene.hpp>
#include <convene/poller.hpp>
#include <cstdint>
#include <cstring>
#include <memory>
#include <optional>
#include <unordered_map>

#include "client/c/errors.hpp"
#include "client/c/thread_state.hpp"

namespace convene::c {

/// The first word of every handle. The values are unlikely to be at the start of anything else.
enum class Tag : std::uint32_t {
  freed = 0,
  group = 0x63'6e'76'01,
  task,
  barrier,
  member,
  semaphore,
  permit,
  mutex,
  shared,
  cond,
  stop,
  poller,
  queue,
  item,
};

template <Tag own, class Value>
struct Box {
  static constexpr Tag own_tag = own;

  /// Takes a function, so that the memory is there before a task or permit is.
  template <class Make>
  explicit Box(Make make) : value(make()) {}
  Box(const Box&) = delete;
  Box& operator=(const Box&) = delete;
  ~Box() { const_cast<volatile Tag&>(tag) = Tag::freed; }

  Tag tag = own;
  Value value;
};

inline Tag tag_of(const void* handle) {
  Tag tag{};
  std::memcpy(&tag, handle, sizeof tag);
  return tag;
}

/// `wanted` is `freed` where an object of any kind would do.
[[noreturn]] void throw_bad_handle(const void* handle, Tag wanted);

template <class AnyBox>
AnyBox& checked(AnyBox* handle) {
  if (handle == nullptr || tag_of(handle) != AnyBox::own_tag) throw_bad_handle(handle, AnyBox::own_tag);
  return *handle;
}

template <class AnyBox>
auto& value_of(AnyBox* handle) {
  return checked(handle).value;
}

/// Hands out what `make` returns.
template <class AnyBox, class Make>
int hand_out(AnyBox** place, Make make) {
  return guarded([&] {
    AnyBox*& handle = output(place);
    handle = new AnyBox(make);
  });
}

/// Frees a handle after `last_call` on its value, even if that throws.
template <class AnyBox, class Call>
int finish(AnyBox* handle, Call last_call) {
  return guarded([&] { last_call(std::unique_ptr<AnyBox>(&checked(handle))->value); });
}

template <class AnyBox>
int close_handle(AnyBox* handle) {
  return handle == nullptr ? 0 : finish(handle, [](const auto& /*value*/) {});
}

/// Puts what `read` returns in `place`.
template <class T, class Read>
int read_into(T* place, Read read) {
  return guarded([&] {
    T& result = output(place);
    result = read();
  });
}

struct Membership {
  std::shared_ptr<const Barrier> barrier;  // For the status that says who is missing at a timeout.
  Member member;
  std::weak_ptr<void> pending_wait{};  // Alive while a poller refers to `member`.
};

/// A Shared as a lockable. The guard lives here, and the lock itself keeps two threads from using it at once.
class LockableValue {
 public:
  explicit LockableValue(SharedBytes shared) : shared_(std::move(shared)) {}
  LockableValue(const LockableValue&) = delete;
  LockableValue& operator=(const LockableValue&) = delete;
  ~LockableValue() {
    if (guard_ && guard_->owns_lock()) guard_->rollback();
  }

  [[nodiscard]] const SharedBytes& shared() const { return shared_; }
  /// Returns the value's address.
  void* hold(SharedBytes::Guard&& guard) { return guard_.emplace(std::move(guard)).get(); }
  void* lock() { return hold(shared_.lock()); }
  void unlock() { take_guard().unlock(); }
  void rollback() { take_guard().rollback(); }

 private:
  // Before unlocking, since the next holder may be another thread with this handle.
  SharedBytes::Guard take_guard() {
    if (!guard_) throw_not_locked();
    SharedBytes::Guard guard = std::move(*guard_);
    guard_.reset();
    return guard;
  }
  [[noreturn]] void throw_not_locked() const;

  SharedBytes shared_;
  std::optional<SharedBytes::Guard> guard_;
};

struct Stop {
  std::stop_source source{};
  std::stop_token token = source.get_token();
};

struct NumberedWaits {
  Poller poller{};
  std::unordered_map<convene_pending, Pending> pending{};
  convene_pending last = 0;
};

}  // namespace convene::c

#define CONVENE_HANDLE(name, ...) struct convene_##name : convene::c::Box<convene::c::Tag::name, __VA_ARGS__>

// clang-format off
CONVENE_HANDLE(group, convene::WaitGroup) { using Box::Box; };
CONVENE_HANDLE(task, convene::Task), convene::c::Recycled { using Box::Box; };
CONVENE_HANDLE(barrier, std::shared_ptr<const convene::Barrier>) { using Box::Box; };
CONVENE_HANDLE(member, convene::c::Membership) { using Box::Box; };
CONVENE_HANDLE(semaphore, convene::Semaphore) { using Box::Box; };
CONVENE_HANDLE(permit, convene::Permit), convene::c::Recycled { using Box::Box; };
CONVENE_HANDLE(mutex, convene::Mutex) { using Box::Box; };
CONVENE_HANDLE(shared, convene::c::LockableValue) { using Box::Box; };
CONVENE_HANDLE(cond, convene::Cond) { using Box::Box; };
CONVENE_HANDLE(stop, convene::c::Stop) { using Box::Box; };
CONVENE_HANDLE(poller, convene::c::NumberedWaits) { using Box::Box; };
CONVENE_HANDLE(queue, convene::Queue) { using Box::Box; };
CONVENE_HANDLE(item, convene::Item), convene::c::Recycled { using Box::Box; };
  // clang-format on

#undef CONVENE_HANDLE

namespace convene::c {

static_assert(sizeof(convene_task) <= Recycled::block_size && sizeof(convene_permit) <= Recycled::block_size);
static_assert(sizeof(convene_item) <= Recycled::block_size);

/// The handle of an object of any kind.
const detail::Handle& object_behind(const void* handle);

/// For a take at the end of a queue.
[[noreturn]] void throw_finished(std::string_view queue);

/// Throws while a poller waits with the member.
Membership& idle_membership(convene_member* member);

}  // namespace convene::c
