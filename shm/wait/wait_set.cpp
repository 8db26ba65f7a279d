#include "shm/wait/wait_set.hpp"

#include <algorithm>
#include <array>
#include <convene/error.hpp>
#include <tuple>

namespace convene::shm {
namespace {

using namespace std::chrono_literals;

// The tick finds what raises no event: a lease that ran out with no daemon, a ringer that was stopped, or a
// wait with no slot or no watch. Each tick serves a few objects in turn, so an idle loop costs the same with
// any number of them.
constexpr auto tick_interval = 100ms;
constexpr std::size_t objects_per_tick = 50;

// The message of a timeout is made from every slot of the object. So the timeouts in a crowd share one, for
// this long for each slot, which is some fifty times what making it takes.
constexpr auto timeout_error_life = 2us;

// Ends a dispatch in a child that a callback has forked. What the dispatch was working on is gone there.
struct InForkedChild : std::exception {};

template <class Action>
std::exception_ptr error_from(Action action) {
  try {
    action();
    return nullptr;
  } catch (const Error&) {
    return std::current_exception();
  }
}

void check_not_cancelled(const WaitSet::Job& job) {
  if (job.cancelled && job.cancelled()) throw_cancelled(job.object->name());
}

}  // namespace

int WaitSet::descriptor() {
  renew_after_fork();
  return sources_->descriptor();
}

// A child shares the parent's descriptors, so reading them would steal the parent's events.
void WaitSet::renew_after_fork() {
  if (process_ == this_process()) return;
  EventSources fresh;
  fresh.take_over_descriptor(*sources_);
  sources_ = std::move(fresh);
  process_ = this_process();
  dispatching_ = false;  // A child may run its own loop without ever returning from a callback.
  by_watch_.clear();
  for (auto& [object, watched] : watched_) watched.watch = -1;
  cancel_all();
}

// A stop callback's destructor waits for a request that is under way, whose thread a child does not have.
WaitSet::Entry::~Entry() {
  if (process != this_process()) std::ignore = on_stop.release();
}

// Beginning and cancelling

u64 WaitSet::add(Job job) {
  renew_after_fork();
  job.deadline = std::max(job.deadline, Clock::now());  // It must not stand before those that are overdue.
  const u64 id = next_id_++;
  Entry& entry = *entries_.emplace(id, new Entry{std::move(job)}).first->second;
  entry.error = error_from([&] { start(id, entry); });
  if (entry.error) over_.insert(id);
  end_call();
  return id;
}

void WaitSet::start(u64 id, Entry& entry) {
  const Job& job = entry.job;
  entry.wait = job.begin();
  // What is over now may not look so later, as when a count of zero is raised again.
  const auto is_over = [&] { return !job.takes && entry.wait->poll() && over_.insert(id).second; };
  if (is_over()) return;
  Watched& watched = watch(job.object);
  if (entry.wait->try_park()) entry.wait->watch(Watching::poller);
  if (is_over()) return;

  watched.lanes[job.lane].insert(id);
  if (job.takes) unpolled_.insert(id);
  schedule(watched, job.object->is_removed() ? Clock::now() : entry.wait->poll_by());
  if (job.deadline != never) timeouts_.emplace(job.deadline, id);
  if (!job.stop.stop_possible()) return;
  entry.on_stop = std::make_unique<StopCallback>(job.stop, [this, id, process = process_] {
    const ForkGuard guard;
    if (process != this_process()) return;
    stopped_.push_back(id);
    sources_->wake();
  });
}

WaitSet::Watched& WaitSet::watch(const std::shared_ptr<Object>& object) {
  Watched& watched = watched_.try_emplace(object.get(), Watched{object}).first->second;
  if (watched.watch >= 0) return watched;
  maybe_idle_.insert(object.get());
  object->check_file();
  watched.watch = sources_->add_watch(object->path());
  if (watched.watch >= 0) by_watch_.emplace(watched.watch, &watched);
  tick_at_ = std::min(tick_at_, Clock::now() + tick_interval);
  // What came before the watch raises no event.
  object->check_file();
  object->recover_throttled(Urgency::last_chance);
  return watched;
}

std::unique_ptr<WaitSet::Entry> WaitSet::extract(u64 id) {
  auto node = entries_.extract(id);
  if (!node) return nullptr;
  const Job& job = node.mapped()->job;
  over_.erase(id);
  unpolled_.erase(id);
  timeouts_.erase({job.deadline, id});
  if (const auto watched = watched_.find(job.object.get()); watched != watched_.end()) {
    std::set<u64>& lane = watched->second.lanes[job.lane];
    lane.erase(id);
    if (lane.empty()) maybe_idle_.insert(job.object.get());
  }
  return std::move(node.mapped());
}

void WaitSet::cancel(u64 id) noexcept {
  if (process_ == this_process() && extract(id)) end_call();
}

void WaitSet::cancel_all() noexcept {
  while (process_ == this_process() && !entries_.empty()) cancel(entries_.begin()->first);
}

// Lets go of the objects that nobody waits for, and makes sure that the descriptor gets readable in time.
void WaitSet::end_call() {
  if (dispatching_) return;
  for (const Object* object : std::exchange(maybe_idle_, {})) {
    Watched& watched = watched_.at(object);
    std::erase_if(watched.lanes, [](const auto& lane) { return lane.second.empty(); });
    if (!watched.lanes.empty()) continue;
    const auto [first, last] = by_watch_.equal_range(watched.watch);
    const auto own = std::find_if(first, last, [&](const auto& entry) { return entry.second == &watched; });
    if (own != last) by_watch_.erase(own);
    if (watched.watch >= 0 && !by_watch_.contains(watched.watch)) sources_->remove_watch(watched.watch);
    due_.erase({watched.due, &watched});
    watched_.erase(object);
  }
  if (watched_.empty()) tick_at_ = never;
  sources_->wake_by(std::min({over_.empty() && unpolled_.empty() ? tick_at_ : Deadline{},
                              due_.empty() ? never : due_.begin()->first,
                              timeouts_.empty() ? never : timeouts_.begin()->first}));
}

// What makes an object due

void WaitSet::schedule(Watched& watched, Deadline time) {
  if (time >= watched.due) return;
  due_.erase({watched.due, &watched});
  due_.emplace(time, &watched);
  watched.due = time;
}

void WaitSet::schedule_probe(Watched& watched, Deadline time) {
  watched.probe_at = std::min(watched.probe_at, time);
  schedule(watched, time);
}

void WaitSet::note_event(int watch, bool closed, Deadline now) {
  const auto [first, last] = watch == EventSources::all_watches
                                 ? std::pair(by_watch_.begin(), by_watch_.end())
                                 : by_watch_.equal_range(watch);
  for (auto entry = first; entry != last; ++entry) {
    Watched& watched = *entry->second;
    if (closed) watched.probes.made = 0;
    closed ? schedule_probe(watched, now) : schedule(watched, now);
  }
}

void WaitSet::tick(Deadline now) {
  tick_at_ = now + tick_interval;
  for (std::size_t count = std::min(objects_per_tick, watched_.size()); count > 0; --count) {
    auto next = watched_.upper_bound(last_ticked_);
    if (next == watched_.end()) next = watched_.begin();
    last_ticked_ = next->first;
    schedule_probe(next->second, now);
  }
}

// Dispatching

std::size_t WaitSet::dispatch() {
  renew_after_fork();
  if (std::exchange(dispatching_, true)) return 0;  // A callback has called us.
  const auto end = [](WaitSet* waits) {
    waits->dispatching_ = false;
    if (waits->process_ == this_process()) waits->end_call();
  };
  const std::unique_ptr<WaitSet, decltype(end)> ending(this, end);

  Turn turn{Clock::now(), next_id_};
  try {
    run(turn);
  } catch (const InForkedChild&) {
    renew_after_fork();
  }
  return turn.finished;
}

void WaitSet::run(Turn& turn) {
  sources_->drain([&](int watch, bool closed) { note_event(watch, closed, turn.now); });
  if (turn.now >= tick_at_) tick(turn.now);
  {
    const ForkGuard guard;
    for (const u64 id : std::exchange(stopped_, {})) {
      const auto entry = entries_.find(id);
      if (entry == entries_.end()) continue;
      entry->second->error = error_from([&] { throw_cancelled(entry->second->job.object->name()); });
      over_.insert(id);
    }
  }
  while (!over_.empty() && *over_.begin() < turn.first_new_id) {
    finish(*over_.begin(), entries_.at(*over_.begin())->error, turn);
  }
  while (!due_.empty() && due_.begin()->first <= turn.now) serve(*due_.begin()->second, turn);
  while (!unpolled_.empty() && *unpolled_.begin() < turn.first_new_id) {
    const u64 id = unpolled_.extract(unpolled_.begin()).value();
    if (try_finish(id, nullptr, turn)) continue;
    const Wait& wait = *entries_.at(id)->wait;
    schedule(watched_.at(&wait.object()), wait.poll_by());
  }
  while (!timeouts_.empty() && timeouts_.begin()->first <= turn.now &&
         timeouts_.begin()->second < turn.first_new_id) {
    time_out(timeouts_.begin()->second, turn);
  }
}

void WaitSet::serve(Watched& watched, Turn& turn) {
  Object& object = *watched.object;
  std::exception_ptr trouble;
  if (const bool alarmed = object.take_alarm(); alarmed || watched.probe_at <= turn.now) {
    const std::optional<Clock::duration> again = watched.probes.next_pause(tick_interval);
    watched.probe_at = again ? turn.now + *again : never;
    trouble = error_from([&] {
      object.recover_throttled(again ? Urgency::last_chance : Urgency::routine);
      if (alarmed || !again)
        watched.probe_at = std::min(watched.probe_at, object.recover_suspects(alarmed).look_again);
    });
  }
  // It stays due while callbacks run, in case one throws.
  const std::size_t before = turn.finished;
  poll_lanes(watched, trouble, turn);
  // Deleting the file raises the same event as a ring does.
  if (turn.finished == before || object.is_removed()) trouble = error_from([&] { object.check_file(); });
  if (trouble) poll_lanes(watched, trouble, turn);

  due_.erase({std::exchange(watched.due, never), &watched});
  Deadline next = watched.probe_at;
  for (const auto& [key, lane] : watched.lanes) {
    if (!lane.empty()) next = std::min(next, entries_.at(*lane.begin())->wait->poll_by());
  }
  schedule(watched, std::max(next, turn.now + 1ns));
}

void WaitSet::poll_lanes(Watched& watched, const std::exception_ptr& trouble, Turn& turn) {
  for (const auto& [key, lane] : watched.lanes) {
    while (!lane.empty() && *lane.begin() < turn.first_new_id && try_finish(*lane.begin(), trouble, turn)) {
    }
  }
}

// A wait that is over keeps its result, whatever `trouble` its object has met since.
bool WaitSet::try_finish(u64 id, const std::exception_ptr& trouble, Turn& turn) {
  bool over = false;
  std::exception_ptr error = error_from([&] {
    const Entry& entry = *entries_.at(id);
    if (entry.job.takes) check_not_cancelled(entry.job);
    over = entry.wait->poll();
  });
  if (!over && !error) error = trouble;
  if (!over && !error) return false;
  finish(id, std::move(error), turn);
  return true;
}

void WaitSet::time_out(u64 id, Turn& turn) {
  Wait& wait = *entries_.at(id)->wait;
  Watched& watched = watched_.at(&wait.object());
  bool over = false;
  const std::exception_ptr error = error_from([&] {
    over = wait.poll_a_last_time();
    if (over || turn.now < watched.timeout_error_until) return;
    watched.timeout_error = std::make_exception_ptr(timeout_error(wait.object().status()));
    watched.timeout_error_until = turn.now + wait.object().capacity() * timeout_error_life;
  });
  finish(id, over || error ? error : watched.timeout_error, turn);
}

void WaitSet::finish(u64 id, std::exception_ptr error, Turn& turn) {
  const std::unique_ptr<Entry> entry = extract(id);
  entry->on_stop.reset();
  if (!error && !entry->job.takes) error = error_from([&] { check_not_cancelled(entry->job); });
  if (error) entry->wait.reset();
  ++turn.finished;
  entry->job.finish(std::move(entry->wait), std::move(error), turn.failure);
  if (entry->process != this_process()) throw InForkedChild();
}

}  // namespace convene::shm
