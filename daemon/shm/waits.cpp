#include "daemon/shm/waits.hpp"

#include <unistd.h>

#include "daemon/shm/object_cache.hpp"
#include "shm/objects/lifetime.hpp"

namespace convene::daemon {
namespace {

// The first byte of a wait's receipt. A ticket follows, or nothing, or a reference to the failures.
constexpr char wait_pending = 'p';
constexpr char wait_done = 'd';
constexpr char wait_failed = 'f';

std::exception_ptr error_of(Errc code, std::string_view name, const std::string& cause) {
  return std::make_exception_ptr(Error(code, shm::quote(name) + ": " + cause));
}

std::exception_ptr removed_under(std::string_view name) {
  return error_of(Errc::removed, name, "it was removed during the wait; create it again");
}

}  // namespace

void Waits::wait(const Call& call, const std::shared_ptr<shm::Object>& group, bool fail_fast,
                 Reply<Nothing> reply) {
  Wait wait{{}, Deduplicator::stub_of(call, call.name), std::move(reply)};
  const std::optional<Receipt> earlier = deduplicator_.first_answer(call, wait.stub, id_of(group));
  if (earlier && !earlier->answer.starts_with(wait_pending)) return replay(call, earlier->answer, wait.reply);
  if (earlier && earlier->group != id_of(group)) std::rethrow_exception(removed_under(call.name));
  if (!group) shm::throw_not_found(directory_, call.name);
  shm::as<shm::Group>(*group);
  wait.ticket = earlier ? unpack<shm::Ticket>(earlier->answer.substr(1))
                        : shm::GroupWait(shm::as<shm::Group>(*group), {}).resume_ticket();
  deduplicator_.note(wait.stub, id_of(group), wait_pending + pack(wait.ticket));
  if (Report report; try_end(*group, wait, fail_fast, report)) return;

  const Place place{wait.ticket.version, wait.ticket.cleared.stamp, call.id};
  room_for(call, group).queues.at(fail_fast ? 1 : 0).emplace(place, std::move(wait));
  calls_[call.id] = {call.name, place};
  judge(call.name);  // It may have ended before the watcher was in place.
}

void Waits::replay(const Call& call, std::string_view answer, const Reply<Nothing>& reply) const {
  if (answer.starts_with(wait_done)) return reply(Nothing{});
  const auto failures =
      answer.starts_with(wait_failed) ? deduplicator_.shared(answer.substr(1)) : std::nullopt;
  if (!failures)
    shm::throw_error(Errc::task_failed, call.name, "a task did not succeed; see the group's status");
  throw unpack_failures(call.name, *failures);
}

Waits::Room& Waits::room_for(const Call& call, const std::shared_ptr<shm::Object>& group) {
  if (const auto found = rooms_.find(call.name); found != rooms_.end()) {
    if (id_of(found->second.group) == id_of(group)) return found->second;
    judge(call.name);
    fail_all(call.name, removed_under(call.name));
  }
  if (rooms_.size() >= max_groups) {
    shm::throw_error(Errc::limit_reached, call.name,
                     "the limit of " + std::to_string(max_groups) +
                         " groups with remote waiters is reached; try again later");
  }
  auto member = shm::try_open(directory_, call.name, shm::Object::Role::user);
  return rooms_.try_emplace(call.name, group, std::move(member)).first->second;
}

// A receipt that cannot be filed must not withhold an answer. A repeat then resumes from the ticket.
void Waits::file(const shm::Object& group, const Wait& wait, std::string_view answer) {
  try {
    deduplicator_.note(wait.stub, group.identity().id, answer);
  } catch (const Error&) {
    return;
  }
}

bool Waits::try_end(shm::Object& group, const Wait& wait, bool fail_fast, Report& report) {
  shm::GroupWait resumed(shm::as<shm::Group>(group), {.fail_fast = fail_fast}, wait.ticket);
  const bool over = resumed.poll();
  check_intact(group);
  if (!over) return false;
  if (!resumed.failed()) {
    file(group, wait, {&wait_done, 1});
    wait.reply(Nothing{});
    return true;
  }
  if (!report.error || report.cleared != wait.ticket.cleared.stamp) {
    const TaskFailed failed = resumed.report();
    report = {wait.ticket.cleared.stamp, std::make_exception_ptr(failed), {wait_failed}};
    try {
      report.answer += deduplicator_.share(pack_failures(failed.failures(), failed.failure_count()));
    } catch (const Error&) {
      // No room: a repeat learns that it failed, but not who.
    }
  }
  file(group, wait, report.answer);
  wait.reply(report.error);
  return true;
}

bool Waits::judge(const std::string& name) {
  const auto room = rooms_.find(name);
  if (room == rooms_.end()) return false;
  shm::Object& group = *room->second.group;
  try {
    Report report;
    for (const bool fail_fast : {false, true}) {
      Queue& queue = room->second.queues.at(fail_fast ? 1 : 0);
      while (!queue.empty() && try_end(group, queue.begin()->second, fail_fast, report)) {
        calls_.erase(std::get<2>(queue.begin()->first));
        queue.erase(queue.begin());
      }
    }
    group.check_not_removed();
    recount(room);
  } catch (const Error&) {
    fail_all(name, std::current_exception());
  }
  return true;
}

void Waits::recount(Rooms::iterator room) {
  const std::size_t waits = room->second.queues[0].size() + room->second.queues[1].size();
  if (waits == 0) return static_cast<void>(rooms_.erase(room));
  room->second.watcher.set_waiters(
      static_cast<shm::u32>(std::min<std::size_t>(waits, shm::Cell::Count::max)));
}

bool Waits::review(const std::string& name) {
  const bool waited = judge(name);
  if (const auto room = rooms_.find(name); room != rooms_.end()) {
    try {
      room->second.group->check_file();
    } catch (const Error&) {
      const std::exception_ptr error = std::current_exception();
      judge(name);  // The round may have ended just before.
      fail_all(name, error);
    }
  }
  wake_seekers(name);
  return waited;
}

void Waits::fail_all(const std::string& name, const std::exception_ptr& error) {
  const Rooms::node_type room = rooms_.extract(name);
  if (!room) return;
  for (const Queue& queue : room.mapped().queues) {
    for (const auto& [place, wait] : queue) {
      calls_.erase(std::get<2>(place));
      wait.reply(error);
    }
  }
}

void Waits::await_name(const Call& call, Reply<Nothing> reply) {
  seekers_[call.name].emplace(call.id, std::move(reply));
  calls_[call.id] = {call.name};
}

void Waits::wake_seekers(const std::string& name) {
  if (!seekers_.contains(name) || access(directory_.path_of(name).c_str(), F_OK) != 0) return;
  const auto seekers = seekers_.extract(name);
  for (const auto& [call_id, reply] : seekers.mapped()) {
    calls_.erase(call_id);
    reply(Nothing{});
  }
}

void Waits::cancel(std::uint64_t call_id) {
  if (!calls_.contains(call_id)) return;
  const auto [name, place] = calls_.at(call_id);
  if (place) judge(name);
  if (calls_.erase(call_id) == 0) return;
  const std::exception_ptr cancelled = error_of(Errc::cancelled, name, "the wait was cancelled");
  if (!place) {
    auto& seekers = seekers_.at(name);
    seekers.extract(call_id).mapped()(cancelled);
    if (seekers.empty()) seekers_.erase(name);
    return;
  }
  for (Queue& queue : rooms_.at(name).queues) {
    if (const Queue::node_type wait = queue.extract(*place)) wait.mapped().reply(cancelled);
  }
  judge(name);  // Counts the waits anew.
}

void Waits::tick() {
  std::vector<std::string> names;
  names.reserve(rooms_.size() + seekers_.size());
  for (const auto& [name, room] : rooms_) names.push_back(name);
  for (const auto& [name, seekers] : seekers_) names.push_back(name);
  for (const std::string& name : names) review(name);

  if (++ticks_ % ReceiptLog::spare_ticks != 0) return;
  for (const auto& [name, room] : rooms_) {
    for (const Queue& queue : room.queues) {
      for (const auto& [place, wait] : queue) file(*room.group, wait, wait_pending + pack(wait.ticket));
    }
  }
}

}  // namespace convene::daemon
