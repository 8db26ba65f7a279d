#pragma once

#include "daemon/base/runtime_directory.hpp"
#include "daemon/shm/receipt_log.hpp"
#include "shm/segment/directory.hpp"

namespace convene::daemon {

/// Where the receipt of one call is filed.
struct ReceiptKey {
  /// For a call with a request id, or for a Finish.
  explicit ReceiptKey(const Call& call);

  std::optional<ReceiptLog::Key> key;  ///< Unset for a call that leaves no receipt.
  std::uint64_t fingerprint;
  ReceiptLog::Urgency urgency = ReceiptLog::Urgency::new_work;
};

/// Makes calls on shared memory take effect once, with the receipts in the directory's ReceiptLog.
class Deduplicator {
 public:
  /// Settles the change, if any, that the last daemon died in.
  Deduplicator(const RuntimeDirectory& runtime, const shm::Directory& directory);

  /// The first attempt's receipt, if `call` is a repeat. `object` is the id of the object that has the name
  /// now, or 0. Throws what `is_repeat` throws, and `removed` if nobody can tell what the first attempt did.
  [[nodiscard]] std::optional<Receipt> first_attempt(const Call& call, const ReceiptKey& key,
                                                     std::uint64_t object) const;

  /// One change and its receipt. Call `draft` before each attempt to make the change, and `commit` once it is
  /// made. Otherwise the draft is discarded. Only one may be under way.
  class Change {
   public:
    Change(Deduplicator& owner, const ReceiptKey& key, std::string_view name)
        : log_(owner.log_), key_(key), name_(name) {}
    Change(const Change&) = delete;
    Change& operator=(const Change&) = delete;
    ~Change() { log_.discard(); }

    /// Fills in the fingerprint. Throws if there is no room.
    void draft(Receipt receipt) const;
    void commit() const { log_.commit(); }

   private:
    ReceiptLog& log_;
    const ReceiptKey& key_;
    std::string_view name_;
  };

  /// Files an answer that goes with no change.
  void note(const ReceiptKey& key, std::uint64_t object, std::string_view answer);

  /// Files bytes that many answers share, and returns a short reference to them.
  [[nodiscard]] std::string share(std::string_view bytes);
  [[nodiscard]] std::optional<std::string_view> shared(std::string_view reference) const;

  void tick() { log_.tick(); }

 private:
  ReceiptLog log_;
};

// Answers as they are stored. Changing any of these changes the format of the receipts.

/// The first byte of a Wait's answer. A ticket follows, or nothing, or a reference to the failures.
enum class WaitState : char { pending = 'p', done = 'd', failed = 'f' };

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

std::string pack_failures(const std::vector<Failure>& cleared);
std::string pack_failures(const TaskFailed& report);
TaskFailed unpack_failures(std::string_view name, std::string_view bytes);

}  // namespace convene::daemon
