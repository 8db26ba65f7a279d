#include "client/local/children.hpp"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <set>
#include <vector>

#include "shm/base/cancellation.hpp"
#include "shm/base/text.hpp"
#include "shm/kinds/failure_records.hpp"

namespace convene::detail {
namespace {

constexpr std::chrono::milliseconds exit_patience{500};

struct Child {
  std::weak_ptr<shm::Object> group;
  shm::u64 group_id;  // It outlasts `group` when the process closes the group and opens it again.
  pid_t pid;
  shm::u32 slot;
  shm::u64 seat;
  Deadline awaited_until = never;  // Set when its task is first seen to be over.
};

// Under a ForkGuard.
struct Family {
  shm::u32 parent = shm::this_process();
  std::vector<Child> children;
  std::size_t sweep_at = 0;
  std::set<std::shared_ptr<ProgramControl>> programs;
};

std::atomic<bool> may_have_children{false};

Family& family() {
  static auto& ours = *new Family;  // Never destroyed, since threads may outlive `main`.
  if (ours.parent != shm::this_process()) ours = {};
  return ours;
}

// Whether the child is gone, which includes that somebody else has reaped it.
bool try_reap(const Child& child, const shm::Object* group) {
  int status = 0;
  const pid_t reaped = waitpid(child.pid, &status, WNOHANG);
  if (reaped != child.pid) return reaped != 0;
  if (group != nullptr) shm::note_child_exit(*group, child.slot, child.seat, child.pid, status);
  return true;
}

bool await_exit(const Child& child, const shm::Object& group) {
  const Deadline deadline = child.awaited_until;
  const shm::File process(static_cast<int>(syscall(SYS_pidfd_open, child.pid, 0)), {});
  pollfd exited{process.descriptor(), POLLIN, 0};
  for (Deadline now = Clock::now(); process && now < deadline; now = Clock::now()) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - now);
    if (poll(&exited, 1, static_cast<int>(left.count())) > 0) break;
  }
  return try_reap(child, &group);
}

std::vector<Child> take_finished(const shm::Object& group) {
  const shm::ForkGuard guard;
  std::vector<Child>& children = family().children;
  const auto finished = std::partition(children.begin(), children.end(), [&](const Child& child) {
    return child.group_id != group.identity().id || shm::is_child_running(group, child.slot, child.seat);
  });
  std::vector<Child> taken(finished, children.end());
  children.erase(finished, children.end());
  may_have_children = !children.empty();
  return taken;
}

void remember(Child child) {
  const shm::ForkGuard guard;
  Family& ours = family();
  // Also reaps for groups that nobody waits on any more, at a constant cost for each child.
  if (ours.children.size() >= ours.sweep_at) {
    std::erase_if(ours.children, [](const Child& old) { return try_reap(old, old.group.lock().get()); });
    ours.sweep_at = 2 * ours.children.size() + 8;
  }
  ours.children.push_back(std::move(child));
  may_have_children = true;
}

// Returns whether no child is still given time to exit.
bool reap_finished(const shm::Object& group, bool may_block) noexcept {
  if (!may_have_children) return true;
  const shm::NoCancellation uncancelled;
  bool settled = true;
  try {
    const Deadline now = Clock::now();
    for (Child& child : take_finished(group)) {
      child.awaited_until = std::min(child.awaited_until, now + exit_patience);
      if (try_reap(child, &group) || (may_block && await_exit(child, group))) continue;
      settled = settled && child.awaited_until <= now;
      remember(std::move(child));
    }
  } catch (const std::exception&) {
    return true;  // The segment is damaged, which the next call reports.
  }
  return settled;
}

}  // namespace

void adopt_child(const std::shared_ptr<shm::Object>& group, pid_t pid, shm::u32 slot, shm::u64 seat) {
  remember({group, group->identity().id, pid, slot, seat});
}

void reap_children(const shm::Object& group) noexcept { reap_finished(group, true); }

bool try_reap_children(const shm::Object& group) noexcept { return reap_finished(group, false); }

void reap_exited_children(const shm::Object& group) {
  const shm::ForkGuard guard;
  std::erase_if(family().children, [&](const Child& child) {
    return child.group_id == group.identity().id && try_reap(child, &group);
  });
}

std::vector<pid_t> running_children(const shm::Object& group) {
  const shm::ForkGuard guard;
  std::vector<pid_t> pids;
  for (const Child& child : family().children) {
    if (child.group_id == group.identity().id && shm::is_child_running(group, child.slot, child.seat))
      pids.push_back(child.pid);
  }
  return pids;
}

ProgramControl::ProgramControl(const shm::Object& group, const shm::Object& then)
    : group_ids_{group.identity().id, then.identity().id},
      wakeup_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), {}) {
  if (!wakeup_) shm::throw_errno(group.name(), "make an eventfd");
}

bool ProgramControl::belongs_to(const shm::Object& group) const {
  return std::ranges::count(group_ids_, group.identity().id) > 0;
}

void ProgramControl::stop(std::chrono::nanoseconds grace) {
  const shm::ForkGuard guard;
  kill_at_ = std::min(kill_at_.load(), deadline_after(grace));
  stopping_ = true;
  eventfd_write(wakeup(), 1);
}

AdoptedProgram::AdoptedProgram(std::shared_ptr<ProgramControl> control) : control_(std::move(control)) {
  const shm::ForkGuard guard;
  family().programs.insert(control_);
}

AdoptedProgram::~AdoptedProgram() {
  const shm::ForkGuard guard;
  family().programs.erase(control_);
  control_->end_.set_value();
}

std::vector<std::shared_ptr<ProgramControl>> running_programs(const shm::Object& group) {
  const shm::ForkGuard guard;
  std::vector<std::shared_ptr<ProgramControl>> found;
  std::ranges::copy_if(family().programs, std::back_inserter(found),
                       [&](const auto& program) { return program->belongs_to(group); });
  return found;
}

}  // namespace convene::detail
