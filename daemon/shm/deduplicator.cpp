#include "daemon/shm/deduplicator.hpp"

#include <fcntl.h>

#include "daemon/process/report.hpp"
#include "proto/wire.hpp"
#include "shm/kinds/group.hpp"
#include "shm/kinds/table.hpp"

namespace convene::daemon {
namespace {

constexpr const char* receipts_name = ".convened.receipts";
// Further values of a receipt's `version`.
constexpr std::uint64_t no_change =
    Deduplicator::removed - 1;  // A `note`, which its writer may as well not have made.
constexpr std::uint64_t undecided = Deduplicator::removed - 2;  // Its daemon died, and then its group went.

enum class Effect { none, taken, unknown };

Effect effect_if(bool taken) { return taken ? Effect::taken : Effect::none; }

// Opens the file as it is: its leases have not been extended yet, so it may only seem to have expired.
Effect effect_of(const shm::Directory& directory, const ReceiptLog::Draft& draft) {
  const Receipt& receipt = draft.receipt;
  if (receipt.version == no_change) return Effect::none;
  shm::File file = shm::File::open(directory.path_of(draft.name), O_RDWR);
  const auto object = file ? shm::map_object(file, shm::Object::Role::visitor) : nullptr;
  const bool same = object && object->identity().id == receipt.group;
  if (receipt.version == Deduplicator::removed) return effect_if(!same || object->is_removed());
  if (receipt.version == Deduplicator::made) return effect_if(same);
  if (!same || receipt.version == undecided) return Effect::unknown;
  return effect_if(shm::as<shm::Group>(*object).took_effect(receipt.version));
}

}  // namespace

Deduplicator::Deduplicator(const RuntimeDirectory& runtime, const shm::Directory& directory)
    : receipts_(runtime.open_file(receipts_name), runtime.path() / receipts_name) {
  const std::optional<ReceiptLog::Draft> draft = receipts_.in_doubt();
  try {
    const Effect effect = draft ? effect_of(directory, *draft) : Effect::none;
    if (effect == Effect::unknown) receipts_.amend(undecided);
    if (effect != Effect::none) receipts_.commit();
  } catch (const Error& error) {
    if (error.errc() == Errc::limit_reached) throw;  // We cannot tell yet, and must not guess.
    log_warning(error.what());
  }
  receipts_.discard();
}

Deduplicator::ReceiptKey Deduplicator::stub_of(const Call& call, std::string_view scope) {
  if (call.request_id.empty()) return {};
  return {ReceiptLog::key_of(scope, call.request_id), call.fingerprint};
}

std::optional<Receipt> Deduplicator::first_answer(const Call& call, const ReceiptKey& stub,
                                                  std::uint64_t group) const {
  const std::optional<Receipt> receipt = stub.key ? receipts_.find(*stub.key) : std::nullopt;
  if (!receipt) return std::nullopt;
  const bool in_scope = call.id_is_unique || receipt->group == group || group == any_group;
  if (receipt->fingerprint != stub.fingerprint) {
    if (in_scope) throw_reused_request_id(call);
    return std::nullopt;
  }
  if (!in_scope && group != 0 && receipt->version != made && receipt->version != removed) return std::nullopt;
  if (receipt->version == undecided) {
    shm::throw_error(
        Errc::removed, call.name,
        "the daemon died during this call and the group has gone since, so the call may have taken "
        "effect; see what the group's waiter reported");
  }
  return receipt;
}

void Deduplicator::note(const ReceiptKey& stub, std::uint64_t group, std::string_view answer) {
  transact(stub, {}, [&](const auto& draft) {
    draft(group, no_change, answer);
    return true;
  });
}

std::string Deduplicator::share(std::string_view bytes) {
  const ReceiptLog::Key key = ReceiptLog::key_of(".shared", bytes);
  if (!receipts_.is_fresh(key)) note({key}, 0, bytes);
  return pack(key);
}

std::optional<std::string_view> Deduplicator::shared(std::string_view reference) const {
  const std::optional<Receipt> receipt = receipts_.find(unpack<ReceiptLog::Key>(reference));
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
    shm::throw_error(Errc::corrupt, group,
                     "the receipt of this call is damaged; call again with a new request_id");
  }
  std::vector<Failure> failures;
  for (const v1::Failure& failure : message.failures()) failures.push_back(wire::from_message(failure));
  return {group, std::move(failures), message.failure_count()};
}

}  // namespace convene::daemon
