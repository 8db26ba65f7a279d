#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "daemon/process/runtime_directory.hpp"
#include "daemon/service/backend.hpp"
#include "daemon/shm/receipt_log.hpp"
#include "shm/segment/directory.hpp"

namespace convene::daemon {

/// Makes calls take effect once, by giving receipts their meaning. Not thread-safe.
class Deduplicator {
 public:
  /// What the receipt of a call is filed under.
  struct ReceiptKey {
    std::optional<ReceiptLog::Key>
        key{};  ///< Unset for a call without a request id, which leaves no receipt.
    std::uint64_t fingerprint = 0;
    ReceiptLog::Room room = ReceiptLog::Room::ordinary;
  };

  // A receipt's `version` for the changes that have none.
  static constexpr std::uint64_t made = 0;
  static constexpr std::uint64_t removed = ~std::uint64_t{0};

  /// For `first_answer`, where ids belong to no group.
  static constexpr std::uint64_t any_group = ~std::uint64_t{0};

  /// Settles the change, if any, that the last daemon died in.
  Deduplicator(const RuntimeDirectory& runtime, const shm::Directory& directory);

  /// Ids are unique within `scope`: a group's name, or a word with a leading dot.
  [[nodiscard]] static ReceiptKey stub_of(const Call& call, std::string_view scope);

  /// The first attempt's receipt, if this is a repeat. `group` is the id of the object that has the name now,
  /// or 0. A new group starts afresh with ids that are not unique, but a Create or Remove is repeated to no
  /// effect whatever became of its object. Throws `removed` if nobody can tell what the first attempt did.
  [[nodiscard]] std::optional<Receipt> first_answer(const Call& call, const ReceiptKey& stub,
                                                    std::uint64_t group) const;

  /// Runs `change(draft)`, which calls `draft(group, version, answer)` before each attempt to commit, and
  /// returns whether the last one took effect.
  template <class Change>
  bool transact(const ReceiptKey& stub, std::string_view name, Change change) {
    const auto draft = [&](std::uint64_t group, std::uint64_t version, std::string_view answer) {
      if (stub.key) receipts_.draft(*stub.key, name, {stub.fingerprint, group, version, answer}, stub.room);
    };
    try {
      const bool changed = change(draft);
      changed ? receipts_.commit() : receipts_.discard();
      return changed;
    } catch (...) {
      receipts_.discard();
      throw;
    }
  }

  /// Files an answer that goes with no change.
  void note(const ReceiptKey& stub, std::uint64_t group, std::string_view answer);

  /// Files bytes that many answers share, and returns a short reference to them.
  [[nodiscard]] std::string share(std::string_view bytes);
  [[nodiscard]] std::optional<std::string_view> shared(std::string_view reference) const;

  void tick() { receipts_.tick(); }

 private:
  ReceiptLog receipts_;
};

// Answers as they are stored. Changing any of these changes the format of the receipts.

template <class Value>
std::string pack(const Value& value) {
  static_assert(std::has_unique_object_representations_v<Value>);
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

template <class Value>
Value unpack(std::string_view bytes) {
  Value value{};
  bytes.copy(reinterpret_cast<char*>(&value), sizeof value);
  return value;
}

std::string pack_failures(const std::vector<Failure>& failures, std::int64_t count);
TaskFailed unpack_failures(std::string_view group, std::string_view bytes);

}  // namespace convene::daemon
