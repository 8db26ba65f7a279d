#include "daemon/rpc/access.hpp"

#include "daemon/base/log.hpp"
#include "shm/base/text.hpp"

namespace convene::daemon {
namespace {

// A client repeats a refused Renew many times a second.
void log_refusal(std::string line) {
  static std::string last_line;
  static Deadline last_time;
  if (line == last_line && Clock::now() < last_time + std::chrono::seconds(1)) return;
  log_warning(line);
  last_line = std::move(line);
  last_time = Clock::now();
}

}  // namespace

const Grants& grants_of(const Service& service, const ServerCall& call) {
  static const Grants everything{{{"", Right::remove}}};
  static const Grants nothing;
  // Whoever may use the unix socket may also write the directory, so no rule could bind them.
  if (service.access.empty() || call.context.peer().starts_with("unix")) return everything;
  const auto found = service.access.find(call.identity());
  return found == service.access.end() ? nothing : found->second;
}

void require(const Service& service, const ServerCall& call, Right right,
             const std::vector<std::string>& names) {
  const Grants& grants = grants_of(service, call);
  for (const std::string& name : names) {
    if (grants.allow(right, name)) continue;
    const std::string subject = shm::cut(name, shm::max_name_bytes);
    log_refusal(shm::quote(subject) + ": " + call.method + " was refused to the caller at " +
                printable(call.address()));
    shm::throw_error(Errc::permission_denied, subject,
                     "the certificate " + shm::quote(call.identity()) + " may not " +
                         right_names.at(static_cast<std::size_t>(right)) +
                         " this name; give one that convened's access rules allow");
  }
}

}  // namespace convene::daemon
