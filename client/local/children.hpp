#pragma once

// What this process has started: the children of `spawn` until they are reaped, and the programs of `exec`.

#include <sys/types.h>

#include <array>
#include <atomic>
#include <future>
#include <memory>
#include <vector>

#include "shm/owner/object.hpp"

namespace convene::detail {

void adopt_child(const std::shared_ptr<shm::Object>& group, pid_t pid, shm::u32 slot, shm::u64 seat);

/// Reaps the group's children whose tasks are over, and notes how the lost ones ended. It gives those that
/// are still exiting a moment, but a stopped one cannot hold it up.
void reap_children(const shm::Object& group) noexcept;
/// The same without blocking. False while some are still given that moment.
[[nodiscard]] bool try_reap_children(const shm::Object& group) noexcept;
/// Reaps those that have exited, whatever has become of their tasks.
void reap_exited_children(const shm::Object& group);

/// The children whose tasks in the group are running.
[[nodiscard]] std::vector<pid_t> running_children(const shm::Object& group);

/// How other threads stop a program of `exec`.
class ProgramControl {
 public:
  /// The program belongs to both groups, which may be the same.
  ProgramControl(const shm::Object& group, const shm::Object& then);

  [[nodiscard]] bool belongs_to(const shm::Object& group) const;
  /// An eventfd that wakes the program's thread.
  [[nodiscard]] int wakeup() const { return wakeup_.descriptor(); }

  /// Of several graces, the first to end counts.
  void stop(std::chrono::nanoseconds grace);
  [[nodiscard]] bool is_stopping() const { return stopping_; }
  [[nodiscard]] Deadline kill_at() const { return kill_at_; }
  /// Returns when the program is gone and its task has ended.
  void await_end() const { ended_.wait(); }

 private:
  friend class AdoptedProgram;

  std::array<shm::u64, 2> group_ids_;
  shm::File wakeup_;
  std::atomic<bool> stopping_ = false;
  std::atomic<Deadline> kill_at_ = never;
  std::promise<void> end_;
  std::shared_future<void> ended_ = end_.get_future();
};

/// Lists a program among `running_programs` for as long as its thread follows it.
class AdoptedProgram {
 public:
  explicit AdoptedProgram(std::shared_ptr<ProgramControl> control);
  AdoptedProgram(const AdoptedProgram&) = delete;
  AdoptedProgram& operator=(const AdoptedProgram&) = delete;
  ~AdoptedProgram();

 private:
  std::shared_ptr<ProgramControl> control_;
};

[[nodiscard]] std::vector<std::shared_ptr<ProgramControl>> running_programs(const shm::Object& group);

}  // namespace convene::detail
