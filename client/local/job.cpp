#include "client/local/job.hpp"

#include <algorithm>
#include <csignal>
#include <vector>

namespace convene::detail {

bool is_helper(const ProcEntry& process) {
  return process.name() == keeper_name || process.name() == witness_name ||
         process.name() == exec_keeper_name;
}

// The program may have made a session too, as under `setsid`. A session's id is its maker's pid.
bool Job::includes(const ProcEntry& process) const {
  return process && !is_helper(process) && (process.session() == session || process.session() == command);
}

bool Job::was_reached(const ProcEntry& process, Reach reach) const {
  return reach == Reach::everyone || (reach == Reach::process_group && process.group() == group);
}

// A program may itself run others under a keeper. Those helpers clean up after their starter, so they are
// never signalled, and are waited for once it has died.
Job::Children Job::signal_own_children(int signal) const {
  Children found = Children::none;
  const auto visit = [&](ProcId id) {
    const ProcEntry child(id);
    if (is_helper(child)) found = Children::some;
    if (!includes(child)) return;
    found = std::max(found, signal == 0 || child.send(signal) ? Children::some : Children::out_of_reach);
  };
  ProcEntry(own_proc_id()).for_each_child(std::ref(visit));
  return found;
}

void Job::ask_to_stop(int signal, Reach reach, std::set<ProcId>& told) const {
  std::vector<ProcId> queue;
  const auto enqueue = [&](ProcId child) { queue.push_back(child); };
  ProcEntry(keeper).for_each_child(enqueue);
  for (std::size_t next = 0; next < queue.size(); ++next) {
    const ProcEntry process(queue[next]);
    // A further supervisor passes the signal on, and a caller of `exec` does not.
    if (process.name() == exec_keeper_name) process.for_each_child(enqueue);
    if (!includes(process) || !told.insert(process.id()).second) continue;
    process.for_each_child(enqueue);  // First, since the signal may end it, or make it start a clean-up.
    if (process.ignores(signal)) {
      process.send(SIGTERM);
    } else if (!was_reached(process, reach)) {
      process.send(signal);
    }
    if (process.is_stopped()) process.send(SIGCONT);
  }
}

}  // namespace convene::detail
