#pragma once

#include <chrono>
#include <convene/calls.hpp>
#include <convene/objects.hpp>
#include <cstdint>
#include <memory>
#include <optional>
#include <stop_token>
#include <string_view>
#include <vector>

namespace convene {

/// One or more slots of a Semaphore, owned by this process. They are given back by `release`, by its
/// destructor, or when the process dies, exits or execs. It may outlive its semaphore's handle and move
/// between threads. A forked child's copy does nothing.
class CONVENE_API Permit {
 public:
  Permit() = default;
  Permit(Permit&&) noexcept = default;
  Permit& operator=(Permit&& other) noexcept;
  Permit(const Permit&) = delete;
  Permit& operator=(const Permit&) = delete;
  ~Permit() { release(); }

  /// Later calls do nothing. All that was written before is visible to the slot's next holder.
  void release() noexcept {
    if (semaphore_) give_back();
  }

  /// In rising order, from 0 to one less than the semaphore's slots. No two holders have the same.
  [[nodiscard]] std::vector<std::int64_t> slots() const;
  /// The first of those.
  [[nodiscard]] std::int64_t slot() const { return number_; }
  /// Greater than that of every earlier permit under this name, for fencing.
  [[nodiscard]] std::uint64_t token() const { return token_; }

  /// Throws `removed` if the semaphore has been, since the permit then keeps nobody out. One system call.
  void check() const;

 private:
  friend struct detail::Access;
  Permit(std::shared_ptr<shm::Object> semaphore, std::uint32_t table_slot, std::uint32_t number,
         std::uint64_t token);
  void give_back() noexcept;

  std::shared_ptr<shm::Object> semaphore_;
  std::uint32_t table_slot_ = 0;
  std::uint32_t process_ = 0;
  std::int64_t number_ = -1;
  std::uint64_t token_ = 0;
  std::unique_ptr<std::vector<std::int64_t>> numbers_;  // Null unless there are several.
};

/// Lets at most a number of holders in at a time, and loses no slot when one is killed.
///
///   auto gpus = convene::Semaphore::open_or_create("gpus", 2);
///   convene::Permit permit = gpus.acquire("train");
///   use_gpu(permit.slot());
///
/// Waiters are served in order of arrival, and a dead or stopped one delays the others only briefly. One that
/// times out, is cancelled or dies takes no slot.
class CONVENE_API Semaphore : public detail::Handle, public detail::SemaphoreCalls<Semaphore, Permit> {
 public:
  /// `slots` is from 1 to `max_size`. Opening a semaphore is `wrong_kind` unless it has that number, or was
  /// made with it.
  static Semaphore create(std::string_view name, std::int64_t slots, const Options& options = {});
  static Semaphore open_or_create(std::string_view name, std::int64_t slots, const Options& options = {});
  static Semaphore open(std::string_view name, const Options& options = {});

  /// Takes one slot. The other forms are in convene/calls.hpp.
  [[nodiscard]] Permit acquire(std::string_view label = {}, const std::stop_token& stop = {}) const;
  using SemaphoreCalls::acquire;

  [[nodiscard]] std::int64_t slots() const;
  /// Changes that number. No holder is disturbed: after shrinking, nobody enters until there is room. If the
  /// caller dies inside, the change happened whole or not at all.
  void resize(std::int64_t slots) const;

 private:
  using Handle::Handle;
  friend SemaphoreCalls;
  [[nodiscard]] std::optional<Permit> acquire_by(std::int64_t slots, std::string_view label,
                                                 detail::Deadline deadline,
                                                 const std::stop_token& stop) const;
};

}  // namespace convene
