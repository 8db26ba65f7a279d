#include "client/cli/supervise/job.hpp"

#include <csignal>
#include <vector>

namespace convene::cli {
namespace {

// CMD may itself run `convene run` or `convene lock`. That supervisor passes signals on, and its helpers
// clean up after it. So they are never signalled, and are waited for once their supervisor has died.
bool is_helper(const ProcEntry& process) {
  return process.name() == keeper_name || process.name() == witness_name;
}

}  // namespace

// CMD may have made a session too, as under `setsid`. A session's id is its maker's pid.
bool Job::includes(const ProcEntry& process) const {
  return process && !is_helper(process) && (process.session() == session || process.session() == command);
}

bool Job::was_reached(const ProcEntry& process, Reach reach) const {
  return reach == Reach::everyone || (reach == Reach::process_group && process.group() == group);
}

bool Job::signal_own_children(int signal) const {
  bool found = false;
  const auto visit = [&](ProcId id) {
    const ProcEntry child(id);
    if (includes(child) && signal != 0) child.send(signal);
    found = found || includes(child) || is_helper(child);
  };
  ProcEntry(own_proc_id()).for_each_child(std::ref(visit));
  return found;
}

void Job::ask_to_stop(ProcId ancestor, int signal, Reach reach, std::set<ProcId>& told) const {
  std::vector<ProcId> queue;
  const auto enqueue = [&](ProcId child) { queue.push_back(child); };
  ProcEntry(ancestor).for_each_child(enqueue);
  for (std::size_t next = 0; next < queue.size(); ++next) {
    const ProcEntry process(queue[next]);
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

}  // namespace convene::cli
