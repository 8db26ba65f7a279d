#include "daemon/shm/deduplicator.hpp"

#include <fcntl.h>

#include "daemon/base/log.hpp"
#include "proto/wire.hpp"
#include "shm/kinds/table.hpp"
#include "shm/kinds/tasks.hpp"

namespace convene::daemon {
namespace {

constexpr const char* receipts_name = ".convened.receipts";

using Effect = Receipt::Effect;

// Whether the change that a dead daemon drafted took effect. Unset if nobody can tell. It opens the file as
// it is: its leases have not been extended yet, so it may only seem to have expired.
std::optional<bool> took_effect(const shm::Directory& directory, const ReceiptLog::PendingReceipt& draft) {
  const Receipt& receipt = draft.receipt;
  if (receipt.effect == Effect::none) return false;
  shm::File file = shm::File::open(directory.path_of(draft.name), O_RDWR);
  const auto object = file ? shm::map_object(file, shm::Object::Role::visitor) : nullptr;
  const bool same = object && object->identity().id == receipt.object;
  if (receipt.effect == Effect::removed) return !same || object->is_removed();
  if (receipt.effect == Effect::made) return same;
  if (!same || receipt.effect == Effect::unknown) return std::nullopt;
  shm::Tasks* tasks = shm::Tasks::of(*object);
  // A Shared or Cond keeps no record of who changed it.
  return tasks != nullptr ? std::optional(tasks->took_effect(receipt.version)) : std::nullopt;
}

}  // namespace

// Scopes with a leading dot are no object's name.
ReceiptKey::ReceiptKey(const Call& call) : fingerprint(call.fingerprint) {
  const auto* finish = std::get_if<op::Finish>(&call.operation);
  if (finish != nullptr) {
    key = ReceiptLog::key_of(".lease", finish->lease);
  } else if (!call.request_id.empty()) {
    key = ReceiptLog::key_of(call.name_is_generated ? ".generated" : call.name, call.request_id);
  }
  if (finish != nullptr || std::holds_alternative<op::Remove>(call.operation)) {
    urgency = ReceiptLog::Urgency::ends_work;
  } else if (std::holds_alternative<op::Wait>(call.operation)) {
    urgency = ReceiptLog::Urgency::wait;
  }
}

Deduplicator::Deduplicator(const RuntimeDirectory& runtime, const shm::Directory& directory)
    : log_(runtime.open_file(receipts_name), runtime.path() / receipts_name) {
  const std::optional<ReceiptLog::PendingReceipt> draft = log_.in_doubt();
  try {
    const std::optional<bool> taken = draft ? took_effect(directory, *draft) : false;
    if (!taken) log_.mark_unknown();
    if (taken.value_or(true)) log_.commit();
  } catch (const Error& error) {
    if (error.errc() == Errc::limit_reached) throw;  // We cannot tell yet, and must not guess.
    log_warning(error.what());
  }
  log_.discard();
}

std::optional<Receipt> Deduplicator::first_attempt(const Call& call, const ReceiptKey& key,
                                                   std::uint64_t object) const {
  const std::optional<Receipt> receipt = key.key ? log_.find(*key.key) : std::nullopt;
  if (!receipt) return std::nullopt;
  const EarlierCall earlier{
      .fingerprint = receipt->fingerprint,
      .object = receipt->object,
      .made_or_removed = receipt->effect == Effect::made || receipt->effect == Effect::removed,
      .still_waiting = std::holds_alternative<op::Wait>(call.operation) &&
                       unpack<WaitState>(receipt->answer) == WaitState::pending};
  if (!is_repeat(call, earlier, object)) return std::nullopt;
  if (receipt->effect == Effect::unknown) {
    if (std::holds_alternative<op::Set>(call.operation) ||
        std::holds_alternative<op::Signal>(call.operation)) {
      shm::throw_error(Errc::unavailable, call.name,
                       "the daemon died during this call, so it may have taken effect");
    }
    shm::throw_error(
        Errc::removed, call.name,
        "the daemon died during this call and the group has gone since, so the call may have taken "
        "effect; see what the group's waiter reported");
  }
  return receipt;
}

void Deduplicator::Change::draft(Receipt receipt) const {
  receipt.fingerprint = key_.fingerprint;
  if (key_.key) log_.draft(*key_.key, name_, receipt, key_.urgency);
}

void Deduplicator::note(const ReceiptKey& key, std::uint64_t object, std::string_view answer) {
  const Change change(*this, key, {});
  change.draft({.object = object, .effect = Effect::none, .answer = answer});
  change.commit();
}

std::string Deduplicator::share(std::string_view bytes) {
  const ReceiptLog::Key key = ReceiptLog::key_of(".shared", bytes);
  if (!log_.is_fresh(key)) {
    log_.draft(key, {}, {.effect = Effect::none, .answer = bytes});
    log_.commit();
  }
  return pack(key);
}

std::optional<std::string_view> Deduplicator::shared(std::string_view reference) const {
  const std::optional<Receipt> receipt = log_.find(unpack<ReceiptLog::Key>(reference));
  return receipt ? std::optional(receipt->answer) : std::nullopt;
}

std::string pack_failures(const std::vector<Failure>& cleared) {
  v1::TaskFailures message;
  for (const Failure& failure : cleared) *message.add_failures() = wire::to_message(failure);
  return message.SerializeAsString();
}

// A receipt holds 64 KiB. The failures take at most 40 of them, and the missing names get the rest.
std::string pack_failures(const TaskFailed& report) {
  return wire::to_message(report, 60 << 10).SerializeAsString();
}

TaskFailed unpack_failures(std::string_view name, std::string_view bytes) {
  v1::TaskFailures message;
  if (!message.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) {
    shm::throw_error(Errc::corrupt, name,
                     "the receipt of this call is damaged; call again with a new request_id");
  }
  return wire::from_message(message, name);
}

}  // namespace convene::daemon
