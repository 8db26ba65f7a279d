#include "client/cli/inspect/processes.hpp"

#include <charconv>

#include "client/local/job.hpp"
#include "client/local/users.hpp"

namespace convene::cli {
namespace {

using detail::keeper_name;
using detail::ProcEntry;
using detail::ProcId;

// A seat's anchor is a shared mapping that permits nothing: "7f00-7f01 ---s OFFSET ...".
std::set<std::uint64_t> fingerprints_of(pid_t pid) {
  constexpr std::string_view permissions = " ---s ";
  const std::string map = detail::memory_map_of(pid);
  std::set<std::uint64_t> offsets;
  for (std::size_t at = 0; (at = map.find(permissions, at)) != std::string::npos;) {
    at += permissions.size();
    std::uint64_t offset = 0;
    std::from_chars(map.data() + at, map.data() + map.size(), offset, 16);
    offsets.insert(offset);
  }
  return offsets;
}

// CMD, if the process is a supervisor. It is the keeper's first child.
ProcId command_under(const ProcEntry& process) {
  ProcId command = ProcId::none;
  if (process.name() != "convene") return command;
  process.for_each_child([&](ProcId id) {
    const ProcEntry child(id);
    if (child.name() != keeper_name) return;
    child.for_each_child(
        [&](ProcId grandchild) { command = command == ProcId::none ? grandchild : command; });
  });
  return command;
}

}  // namespace

bool Processes::is_here(pid_t pid, std::uint64_t fingerprint) const {
  if (fingerprint == 0) return false;
  const auto [entry, is_new] = fingerprints_.try_emplace(pid);
  if (is_new) entry->second = fingerprints_of(pid);
  return entry->second.contains(fingerprint);
}

ProcessInfo Processes::describe(const Holder& holder) const {
  if (holder.fingerprint == 0) return {};
  const ProcEntry process(ProcId{holder.pid});
  // A program of `WaitGroup::exec` runs on the seat of its starter, whose memory its keeper shares.
  if (!is_here(holder.pid, holder.fingerprint) &&
      !is_here(static_cast<pid_t>(process.parent()), holder.fingerprint))
    return {};
  const ProcId under = command_under(process);
  if (under == ProcId::none) return {std::string(process.name()), process.is_stopped()};
  const ProcEntry command(under);
  return {std::string(command.name()), command.is_stopped() || process.is_stopped()};
}

// A process with a session of its own is not part of the CMD above it, so the search ends there.
std::vector<pid_t> with_supervisors(pid_t pid) {
  std::vector<pid_t> found{pid};
  for (ProcId id{pid}; id != ProcId::none;) {
    const ProcEntry ancestor(id);
    id = ancestor.parent();
    if (ancestor.name() == keeper_name) {
      found.push_back(static_cast<pid_t>(id));
    } else if (ancestor.session() == ancestor.id()) {
      break;
    }
  }
  return found;
}

}  // namespace convene::cli
