#include <unistd.h>

#include <convene/wait_group.hpp>
#include <cstdio>
#include <ctime>
#include <iostream>
#include <optional>
#include <thread>

#include "client/local/children.hpp"
#include "client/local/opening.hpp"
#include "shm/base/client_support.hpp"
#include "shm/kinds/failure_records.hpp"
#include "shm/kinds/group.hpp"

namespace convene {
namespace {

using detail::end_quietly;
using detail::Opening;
using detail::run_task;
using shm::Group;

// Out of line, so that the fast path needs no stack frame.
[[gnu::noinline]] void add_slowly(shm::Object& group, shm::i64 delta) { Group(group).add(delta); }

// False if output was lost.
bool flush_streams() noexcept {
  bool flushed = true;
  for (std::streambuf* buffer : {std::cout.rdbuf(), std::clog.rdbuf()}) {
    if (buffer != nullptr && buffer->pubsync() != 0) flushed = false;
  }
  for (std::wstreambuf* buffer : {std::wcout.rdbuf(), std::wclog.rdbuf()}) {
    if (buffer != nullptr && buffer->pubsync() != 0) flushed = false;
  }
  return std::fflush(nullptr) == 0 && flushed;
}

[[noreturn]] void run_child(Task task, const std::function<void()>& fn) noexcept {
  std::optional<std::string> failure = run_task(fn);
  if (!flush_streams() && !failure) failure = "its buffered output could not be written";
  end_quietly(task, failure);
  _exit(failure ? 1 : 0);
}

// At most once for each tick of the coarse clock, so that polling stays cheap.
void patrol_now_and_then(shm::Object& group) {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  const shm::i64 tick = now.tv_sec * 1'000'000'000 + now.tv_nsec;
  if (group.polled_at.load() != tick && group.polled_at.exchange(tick) != tick) {
    group.check_file();
    shm::patrol(group, shm::Urgency::routine);
  }
}

}  // namespace

Task& Task::operator=(Task&& other) noexcept {
  if (this != &other) {
    if (group_) abandon();
    group_ = std::move(other.group_);
    slot_ = other.slot_;
    process_ = other.process_;
  }
  return *this;
}

void Task::done() {
  const std::shared_ptr<shm::Object> object = std::move(group_);
  if (!object || process_ != shm::this_process()) return;
  if (slot_ != object->counter.get() || !Group(*object).try_toggle<-1>(slot_)) Group(*object).done(slot_);
}

void Task::fail(std::string_view reason) {
  const std::shared_ptr<shm::Object> object = std::move(group_);
  if (object && process_ == shm::this_process()) Group(*object).fail(slot_, reason);
}

void Task::abandon() noexcept { end_quietly(*this, detail::abandon_reason()); }

WaitGroup WaitGroup::create(std::string_view name, std::int64_t count, const Options& options) {
  return WaitGroup(detail::open_object(Opening::create, name, Group::blueprint(name, count), options));
}

WaitGroup WaitGroup::open_or_create(std::string_view name, std::int64_t count, const Options& options) {
  return WaitGroup(
      detail::open_object(Opening::open_or_create, name, Group::blueprint(name, count), options));
}

WaitGroup WaitGroup::open(std::string_view name, const Options& options) {
  return WaitGroup(detail::open_object(Opening::open, name, Group::blueprint(name, 0), options));
}

void WaitGroup::add(std::int64_t delta) const {
  if (!Group(*object()).try_add(delta)) add_slowly(*object(), delta);
}

Task WaitGroup::start(std::string_view label) const {
  shm::Object& group = *object();
  shm::u32 slot = group.counter.get();
  if (slot == 0 || !label.empty() || !Group(group).try_toggle<1>(slot))
    slot = Group(group).begin(Group::Source::start, label);
  return {object(), slot, shm::this_process()};
}

Task WaitGroup::claim(std::string_view label) const {
  return {object(), Group(*object()).begin(Group::Source::claim, label), shm::this_process()};
}

void WaitGroup::go_erased(std::function<void()> fn, std::string_view label) const {
  // Shared with the thread, so that it is still ours if no thread can be had.
  const auto task = std::make_shared<Task>(start(label));
  try {
    std::thread([task, fn = std::move(fn)]() mutable {
      const std::optional<std::string> failure = run_task(fn);
      fn = nullptr;  // What it captured may not outlive the wait.
      const shm::ForkGuard guard;
      end_quietly(*task, failure);
    }).detach();
  } catch (const std::system_error& error) {
    task->fail("no thread could be started for it");
    errno = error.code().value();
    shm::throw_errno(name(), "start a thread");
  }
}

// The child's seat and task exist before the child does. Until the child has anchored the seat, the
// descriptor keeps it alive, so whichever of the two dies, the task is either running or lost.
pid_t WaitGroup::spawn_erased(const std::function<void()>& fn, std::string_view label) const {
  shm::Object& group = *object();
  flush_streams();
  shm::u32 slot = 0;
  {
    std::optional<shm::ForkGuard> guard(std::in_place);
    std::optional<shm::LooseSeat> seat(std::in_place, group);
    const shm::u64 number = seat->number;
    slot = Group(group).begin_for(number, Group::Source::start, label);
    const shm::ForOwnChildOnly bequest(seat->file.descriptor());
    guard.reset();
    const pid_t pid = fork();
    const int error = errno;
    guard.emplace();
    if (pid < 0) {
      Group(group).fail(slot, "no process could be forked for it");
      errno = error;
      shm::throw_errno(name(), "fork a child");
    }
    if (pid > 0) {
      shm::note_child(group, slot, number, pid);
      seat.reset();
      detail::adopt_child(object(), pid, slot, number);
      return pid;
    }
    try {
      // The parent may die before it does the same.
      shm::note_child(group, slot, number, getpid());
      group.sit(*seat);
    } catch (...) {
      _exit(1);
    }
  }
  run_child(Task(object(), slot, shm::this_process()), fn);
}

bool WaitGroup::wait_by(detail::Deadline deadline, const WaitOptions& how) const {
  Group group(*object());
  const shm::Ticket ticket = group.enter();
  const Group::Verdict verdict = group.wait(ticket, how, deadline);
  detail::reap_children(*object());
  if (verdict == Group::Verdict::failed) throw group.report(ticket);
  if (verdict == Group::Verdict::done) return true;
  if (how.stop.stop_requested()) {
    shm::throw_error(Errc::cancelled, name(),
                     "the wait was cancelled by its stop token; wait again if need be");
  }
  return false;
}

bool WaitGroup::failed() const {
  patrol_now_and_then(*object());
  return Group(*object()).failed();
}

std::vector<Failure> WaitGroup::clear_failures(std::int64_t* count) const {
  shm::Object& group = *object();
  group.check_not_removed();
  shm::recover(group, shm::Search::blockers);
  detail::reap_children(group);
  std::vector<Failure> cleared;
  const shm::FailureSpan span = Group(group).clear({}, &cleared);
  if (count != nullptr) *count = shm::count_failures(span);
  return cleared;
}

}  // namespace convene
