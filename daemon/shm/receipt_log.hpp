#pragma once

#include <absl/container/flat_hash_map.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "daemon/service/repeats.hpp"

namespace convene::daemon {

/// What a call did, for its repeats.
struct Receipt {
  enum class Effect {
    change,   ///< It made the change `version` to the object.
    made,     ///< It made the object.
    removed,  ///< It removed the object.
    none,     ///< It changed nothing.
    unknown,  ///< Its daemon died in the middle of a change, and the object cannot tell how that ended.
  };

  std::uint64_t fingerprint = 0;
  std::uint64_t object = 0;  ///< The id of the object that it belongs to.
  Effect effect = Effect::change;
  std::uint64_t version = 0;
  std::string_view answer{};
};

/// The receipts of the last minute: a ring of records in one mapped file, and an index in memory.
///
/// A change and its receipt cannot be written in one step. So the receipt is first drafted just past the
/// ring's end, with the name of its object; then comes the change; then `commit` moves the end. A daemon that
/// finds a draft asks the object whether the change happened. There is never more than one draft.
///
/// Age is counted in ticks, so time without a running daemon expires nothing. Not thread-safe.
class ReceiptLog {
 public:
  struct Key {
    std::uint64_t low = 0;
    std::uint64_t high = 0;
    bool operator==(const Key&) const = default;
  };

  struct PendingReceipt {
    std::string name;
    Receipt receipt;
  };

  /// Some room is kept allocated beyond the end, so that a full ring or tmpfs refuses new work and not the
  /// calls that let work end. The value is how many halves of that room a receipt must leave.
  enum class Urgency { ends_work = 0, wait = 1, new_work = 2 };

  /// A receipt lives this many ticks longer than promised, so one that must stay is rewritten that often.
  static constexpr std::uint32_t spare_ticks = receipt_refresh_interval.count();
  static constexpr std::size_t default_capacity = std::size_t{256} << 20;

  /// Takes over `descriptor`. An empty or damaged file is started afresh; a newer format is `incompatible`.
  ReceiptLog(int descriptor, std::string path, std::size_t capacity = default_capacity);
  ReceiptLog(const ReceiptLog&) = delete;
  ReceiptLog& operator=(const ReceiptLog&) = delete;
  ~ReceiptLog();

  [[nodiscard]] static Key key_of(std::string_view scope, std::string_view request_id);

  /// The latest with that key. Its answer is valid until the next `tick`.
  [[nodiscard]] std::optional<Receipt> find(const Key& key) const;

  /// Whether it is on file and will stay for the whole promised lifetime from now.
  [[nodiscard]] bool is_fresh(const Key& key) const;

  /// Replaces the draft. Throws `limit_reached` or `no_space`, so call it before the change.
  void draft(const Key& key, std::string_view name, const Receipt& receipt,
             Urgency urgency = Urgency::new_work);
  [[nodiscard]] std::optional<PendingReceipt> in_doubt() const;
  /// Makes the draft's effect `unknown`, in one step. There must be a draft.
  void mark_unknown();
  /// Both do nothing without a draft.
  void commit();
  void discard();

  /// Call at most once a second. Forgets the old receipts and returns their memory.
  void tick();

 private:
  static constexpr std::size_t index_parts = 256;  // One table of millions would take too long to grow.

  struct Header;
  struct Record;
  struct Hash {
    std::size_t operator()(const Key& key) const noexcept { return key.low; }
  };

  // Flat, since most keys are new, and finding that out should miss the cache only once.
  using Index = absl::flat_hash_map<Key, std::uint64_t, Hash>;

  [[nodiscard]] static std::size_t part_of(const Key& key) { return key.high % index_parts; }
  void load();
  void add_to_index(std::uint64_t position);
  void reserve(std::uint64_t end);
  void refill_headroom();
  [[nodiscard]] std::uint64_t headroom() const { return capacity_ / 128; }
  void release(std::uint64_t begin, std::uint64_t end) const;
  [[nodiscard]] Record& record_at(std::uint64_t position) const;
  [[nodiscard]] Receipt receipt_at(std::uint64_t position) const;

  int descriptor_;
  std::string path_;
  std::size_t capacity_;
  char* memory_ = nullptr;
  Header* header_ = nullptr;
  // Positions only grow. Those in the header are copies, which a scribble may spoil.
  std::uint64_t begin_ = 0;
  std::uint64_t end_ = 0;
  std::uint64_t reserved_ = 0;
  std::uint32_t now_ = 0;
  bool drafted_ = false;
  std::array<Index, index_parts> index_;  // The position of the latest record with each key.
};

}  // namespace convene::daemon
