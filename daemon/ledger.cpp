#include "daemon/ledger.hpp"

#include <fcntl.h>

#include "daemon/report.hpp"
#include "proto/wire.hpp"
#include "shm/group.hpp"

namespace convene::daemon {
namespace {

constexpr const char* receipts_name = ".convened.receipts";
constexpr std::uint64_t no_change =
    Ledger::removed - 1;  // A `note`, which its writer may as well not have made.

// Opens the file as it is: its leases have not been extended yet, so it may only seem to have expired.
bool took_effect(const shm::Directory& directory, const Receipts::Draft& draft) {
  const Receipt& receipt = draft.receipt;
  if (receipt.version == no_change) return false;
  shm::File file = shm::File::open(directory.path_of(draft.name), O_RDWR);
  if (!file) return receipt.version == Ledger::removed;
  shm::Object object(file, shm::Object::Role::visitor);
  const bool same = object.identity().id == receipt.group;
  if (receipt.version == Ledger::removed) return !same || object.is_removed();
  return same && (receipt.version == Ledger::made || shm::Group(object).took_effect(receipt.version));
}

}  // namespace

Ledger::Ledger(const Residence& residence, const shm::Directory& directory)
    : receipts_(residence.open_file(receipts_name), residence.path() / receipts_name) {
  const std::optional<Receipts::Draft> draft = receipts_.in_doubt();
  try {
    if (draft && took_effect(directory, *draft)) receipts_.commit();
  } catch (const Error& error) {
    if (error.errc() == Errc::limit_reached) throw;  // We cannot tell yet, and must not guess.
    log_warning(error.what());
  }
  receipts_.discard();
}

Ledger::Stub Ledger::stub_of(const Call& call, std::string_view scope) {
  if (call.request_id.empty()) return {};
  return {Receipts::key_of(scope, call.request_id), call.fingerprint};
}

std::optional<std::string_view> Ledger::first_answer(const Call& call, const Stub& stub,
                                                     std::uint64_t group) const {
  const std::optional<Receipt> receipt = stub.key ? receipts_.find(*stub.key) : std::nullopt;
  if (!receipt) return std::nullopt;
  const bool same_group = receipt->group == group || group == any_group;
  if (receipt->fingerprint != stub.fingerprint) {
    if (same_group) throw_reused_request_id(call);
    return std::nullopt;
  }
  if (same_group || group == 0 || receipt->version == made || receipt->version == removed)
    return receipt->answer;
  return std::nullopt;
}

void Ledger::note(const Stub& stub, std::uint64_t group, std::string_view answer) {
  transact(stub, {}, [&](const auto& draft) {
    draft(group, no_change, answer);
    return true;
  });
}

std::string Ledger::share(std::string_view bytes) {
  const Receipts::Key key = Receipts::key_of(".shared", bytes);
  if (!receipts_.is_fresh(key)) note({key}, 0, bytes);
  return pack(key);
}

std::optional<std::string_view> Ledger::shared(std::string_view reference) const {
  const std::optional<Receipt> receipt = receipts_.find(unpack<Receipts::Key>(reference));
  return receipt ? std::optional(receipt->answer) : std::nullopt;
}

std::string pack_failures(const std::vector<Failure>& failures, std::int64_t count) {
  v1::TaskFailures message;
  for (const Failure& failure : failures) *message.add_failures() = wire::to_message(failure);
  message.set_failure_count(count);
  return message.SerializeAsString();
}

TaskFailed unpack_failures(std::string_view group, std::string_view bytes) {
  v1::TaskFailures message;
  if (!message.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) {
    shm::fail(Errc::corrupt, group, "the receipt of this call is damaged; call again with a new request_id");
  }
  std::vector<Failure> failures;
  for (const v1::Failure& failure : message.failures()) failures.push_back(wire::from_message(failure));
  return {group, std::move(failures), message.failure_count()};
}

}  // namespace convene::daemon
