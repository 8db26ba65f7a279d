#include "daemon/rpc/requests.hpp"

#include <xxhash.h>

namespace convene::daemon {
namespace {

constexpr std::size_t max_request_id_bytes = 128;
constexpr std::size_t max_address_bytes = 64;  // As a slot holds.
constexpr std::chrono::seconds default_ttl{10};
constexpr std::chrono::hours max_ttl{24};

}  // namespace

Call make_call(const ServerCall& rpc, const std::string& name, const std::string& request_id,
               const std::string& arguments, Operation operation) {
  shm::check_name(name);
  if (request_id.size() > max_request_id_bytes) {
    shm::throw_error(
        Errc::invalid_argument, name,
        "the request_id is " + std::to_string(request_id.size()) + " bytes long; use at most 128");
  }
  const std::string spelled = std::string(rpc.method) + ' ' + arguments;
  return {.operation = std::move(operation),
          .name = name,
          .request_id = request_id,
          .fingerprint = XXH3_64bits(spelled.data(), spelled.size()),
          .deadline = rpc.deadline()};
}

Call make_lease_call(const Service& service, const ServerCall& rpc, const std::string& lease,
                     Operation operation) {
  return {
      .operation = std::move(operation), .name = service.backend.name_in(lease), .deadline = rpc.deadline()};
}

Call make_create_call(const Service& service, const ServerCall& rpc, const std::string& name,
                      const std::string& request_id, op::Create create) {
  const std::string picked = name.empty() ? shm::unique_name() : name;
  if (create.count < 0 || create.count > shm::max_count) {
    shm::throw_error(
        create.count < 0 ? Errc::invalid_argument : Errc::limit_reached, picked,
        "the count is " + std::to_string(create.count) + "; use 0 to " + std::to_string(shm::max_count));
  }
  if (create.kind == Kind::barrier || create.kind == Kind::semaphore || create.size != 0)
    shm::check_size(picked, create.kind, create.size);
  shm::check_members(picked, create.members);
  if (create.kind == Kind::barrier && std::ssize(create.members) > create.size) {
    shm::throw_error(Errc::invalid_argument, picked,
                     "it has more names than parties; give one name for each party");
  }
  if (service.backend.vitals().objects >= service.limits.objects) {
    create.refusal =
        limit_reached(picked, static_cast<std::size_t>(service.limits.objects),
                      "objects; remove some, give them a shorter linger, or raise --max-objects");
  }
  std::string arguments = std::to_string(create.count) + ' ' + std::to_string(create.linger.count());
  if (create.exist_ok) arguments += " exist_ok";
  if (create.size != 0) arguments += " size " + std::to_string(create.size);
  if (create.replace_within.count() != 0)
    arguments += " within " + std::to_string(create.replace_within.count());
  if (create.kind == Kind::shared)
    arguments += " value " + std::to_string(create.alignment) + ' ' + create.value;
  for (const std::string& member : create.members) arguments.append(1, '\0').append(member);
  Call call = make_call(rpc, picked, request_id, arguments, std::move(create));
  call.name_is_generated = name.empty();
  return call;
}

Call make_begin_call(const ServerCall& rpc, const std::string& name, const std::string& request_id,
                     op::Begin begin) {
  if (begin.ttl > max_ttl) {
    shm::throw_error(Errc::invalid_argument, name,
                     "the ttl is over 24 h; use a shorter one and renew the lease");
  }
  if (begin.ttl.count() == 0) begin.ttl = default_ttl;
  begin.label = shm::cut(begin.label, max_label_bytes);
  begin.address = shm::cut(rpc.address(), max_address_bytes);
  if (begin.slots == 0) begin.slots = 1;
  std::string arguments = std::to_string(begin.ttl.count()) + ' ' + begin.label;
  if (begin.slots != 1) arguments += '\0' + std::to_string(begin.slots);
  return make_call(rpc, name, request_id, arguments, std::move(begin));
}

}  // namespace convene::daemon
