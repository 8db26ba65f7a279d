#include "daemon/shm/receipt_log.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include <algorithm>
#include <array>
#include <atomic>

#include "daemon/base/log.hpp"
#include "shm/base/text.hpp"

namespace convene::daemon {
namespace {

constexpr std::uint64_t receipts_magic = 0x73'74'70'63'72'76'6e'63;  // "cnvrcpts"
constexpr std::uint64_t receipts_format = 1;
// Memory is taken and returned in blocks, which are whole pages everywhere. The header has the first to
// itself.
constexpr std::uint64_t block_bytes = 64 << 10;

// A record has one field for the effect and the version. These values are no versions.
constexpr std::array<std::pair<Receipt::Effect, std::uint64_t>, 4> effect_codes{
    {{Receipt::Effect::made, 0},
     {Receipt::Effect::removed, ~std::uint64_t{0}},
     {Receipt::Effect::none, ~std::uint64_t{1}},
     {Receipt::Effect::unknown, ~std::uint64_t{2}}}};

std::uint64_t code_of(Receipt::Effect effect, std::uint64_t version) {
  const auto* row = std::ranges::find(effect_codes, effect, &decltype(effect_codes)::value_type::first);
  return row != effect_codes.end() ? row->second : version;
}

Receipt::Effect effect_of(std::uint64_t code) {
  const auto* row = std::ranges::find(effect_codes, code, &decltype(effect_codes)::value_type::second);
  return row != effect_codes.end() ? row->first : Receipt::Effect::change;
}

constexpr std::uint64_t block_floor(std::uint64_t position) { return position / block_bytes * block_bytes; }

}  // namespace

// Only one process at a time uses the file, so a release store is all that orders it for the next.
struct ReceiptLog::Header {
  std::atomic<std::uint64_t> magic;  // Written last.
  std::uint64_t format;
  std::atomic<std::uint64_t> begin;
  std::atomic<std::uint64_t> end;
  std::atomic<std::uint64_t> draft;  // `end` + 1 while a whole draft lies at `end`.
  std::uint32_t now;
  std::uint32_t name_bytes;
  std::array<char, shm::max_name_bytes> name;
};

// The answer follows, padded to 8 bytes. Its size is 16 bits wide, so that a scribble cannot lead far astray.
struct ReceiptLog::Record {
  Key key;
  std::uint64_t fingerprint;
  std::uint64_t object;
  std::uint64_t effect_code;
  std::uint32_t written;
  std::uint16_t answer_bytes;
  std::uint16_t unused;

  static std::uint64_t size_with(std::size_t answer) { return sizeof(Record) + (answer + 7) / 8 * 8; }
  [[nodiscard]] std::uint64_t size() const { return size_with(answer_bytes); }
};

ReceiptLog::ReceiptLog(int descriptor, std::string path, std::size_t capacity)
    : descriptor_(descriptor), path_(std::move(path)), capacity_(capacity) {
  static_assert(sizeof(Header) == 248 && sizeof(Record) == 48);
  // The ring is mapped twice in a row, so that a record may run over its end.
  constexpr int access = PROT_READ | PROT_WRITE;
  void* memory = mmap(nullptr, block_bytes + 2 * capacity_, access, MAP_SHARED, descriptor_, 0);
  memory_ = static_cast<char*>(memory);
  if (memory == MAP_FAILED || mmap(memory_ + block_bytes + capacity_, capacity_, access,
                                   MAP_SHARED | MAP_FIXED, descriptor_, block_bytes) == MAP_FAILED) {
    shm::throw_errno(path_, "map it");
  }
  header_ = static_cast<Header*>(memory);
  load();
}

ReceiptLog::~ReceiptLog() {
  munmap(memory_, block_bytes + 2 * capacity_);
  close(descriptor_);
}

void ReceiptLog::load() {
  if (fallocate(descriptor_, 0, 0, sizeof(Header)) != 0) shm::throw_errno(path_, "reserve memory");
  const bool ours = header_->magic == receipts_magic;
  if (ours && header_->format > receipts_format) {
    shm::throw_error(Errc::incompatible, path_,
                     "a newer convened wrote this file; run that version, or delete the file");
  }
  struct stat file {};
  fstat(descriptor_, &file);
  begin_ = header_->begin;
  end_ = header_->end;
  const auto fits = [&](std::uint64_t end) {
    return static_cast<std::uint64_t>(file.st_size) >= block_bytes + std::min<std::uint64_t>(end, capacity_);
  };
  if (!ours || end_ - begin_ > capacity_ || (begin_ | end_) % 8 != 0 || (end_ != 0 && !fits(end_))) {
    if (header_->magic != 0)
      log_warning(shm::quote(path_) + " is damaged; earlier request ids are forgotten");
    if (ftruncate(descriptor_, 0) != 0 || fallocate(descriptor_, 0, 0, sizeof(Header)) != 0) {
      shm::throw_errno(path_, "reserve memory");
    }
    header_->format = receipts_format;
    header_->magic.store(receipts_magic, std::memory_order_release);
    begin_ = end_ = 0;
  }
  now_ = header_->now;
  reserved_ = block_floor(end_);
  drafted_ = header_->draft == end_ + 1;
  for (std::uint64_t position = begin_; position < end_; position += record_at(position).size()) {
    add_to_index(position);
  }
  refill_headroom();
}

void ReceiptLog::add_to_index(std::uint64_t position) {
  const Key key = record_at(position).key;
  index_[part_of(key)][key] = position;
}

ReceiptLog::Key ReceiptLog::key_of(std::string_view scope, std::string_view request_id) {
  const std::string both = std::string(scope).append(1, '/').append(request_id);
  const XXH128_hash_t hash = XXH3_128bits(both.data(), both.size());
  return {hash.low64, hash.high64};
}

ReceiptLog::Record& ReceiptLog::record_at(std::uint64_t position) const {
  return *reinterpret_cast<Record*>(memory_ + block_bytes + position % capacity_ / 8 * 8);
}

Receipt ReceiptLog::receipt_at(std::uint64_t position) const {
  const Record& record = record_at(position);
  return {record.fingerprint,
          record.object,
          effect_of(record.effect_code),
          record.effect_code,
          {reinterpret_cast<const char*>(&record + 1), record.answer_bytes}};
}

std::optional<Receipt> ReceiptLog::find(const Key& key) const {
  const Index& index = index_[part_of(key)];
  const auto found = index.find(key);
  if (found == index.end() || record_at(found->second).key != key) return std::nullopt;
  return receipt_at(found->second);
}

bool ReceiptLog::is_fresh(const Key& key) const {
  return find(key) && now_ - record_at(index_[part_of(key)].at(key)).written < spare_ticks;
}

void ReceiptLog::reserve(std::uint64_t end) {
  for (; reserved_ < end; reserved_ += block_bytes) {
    if (reserved_ + block_bytes > block_floor(begin_) + capacity_) {
      shm::throw_error(Errc::limit_reached, path_,
                       "the limit of " + std::to_string(capacity_ >> 20) +
                           " MiB of request ids within a minute is reached; try again later");
    }
    const auto offset = static_cast<off_t>(block_bytes + reserved_ % capacity_);
    if (fallocate(descriptor_, 0, offset, block_bytes) != 0) shm::throw_errno(path_, "reserve memory");
  }
}

void ReceiptLog::refill_headroom() {
  shm::ignoring_errors([&] { reserve(end_ + headroom()); });  // The next draft for new work reports them.
}

void ReceiptLog::release(std::uint64_t begin, std::uint64_t end) const {
  for (std::uint64_t block = block_floor(begin); block < block_floor(end); block += block_bytes) {
    fallocate(descriptor_, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
              static_cast<off_t>(block_bytes + block % capacity_), block_bytes);
  }
}

void ReceiptLog::draft(const Key& key, std::string_view name, const Receipt& receipt, Urgency urgency) {
  discard();
  if (receipt.answer.size() > UINT16_MAX)
    shm::throw_error(Errc::limit_reached, name, "the answer exceeds 64 KiB");
  reserve(end_ + Record::size_with(receipt.answer.size()) +
          static_cast<std::uint64_t>(urgency) * headroom() / 2);
  Record& record = record_at(end_);
  record = {key,
            receipt.fingerprint,
            receipt.object,
            code_of(receipt.effect, receipt.version),
            now_,
            static_cast<std::uint16_t>(receipt.answer.size()),
            0};
  receipt.answer.copy(reinterpret_cast<char*>(&record + 1), receipt.answer.size());
  header_->name_bytes = static_cast<std::uint32_t>(name.copy(header_->name.data(), header_->name.size()));
  header_->draft.store(end_ + 1, std::memory_order_release);
  std::atomic_signal_fence(std::memory_order_seq_cst);  // The change must not come first.
  drafted_ = true;
}

std::optional<ReceiptLog::PendingReceipt> ReceiptLog::in_doubt() const {
  if (!drafted_) return std::nullopt;
  const std::string_view name(header_->name.data(), header_->name.size());
  return PendingReceipt{std::string(name.substr(0, header_->name_bytes)), receipt_at(end_)};
}

void ReceiptLog::mark_unknown() {
  std::atomic_ref(record_at(end_).effect_code)
      .store(code_of(Receipt::Effect::unknown, 0), std::memory_order_release);
}

void ReceiptLog::commit() {
  if (!drafted_) return;
  drafted_ = false;
  const std::uint64_t position = end_;
  end_ += record_at(position).size();
  header_->end.store(end_, std::memory_order_release);
  std::atomic_signal_fence(std::memory_order_seq_cst);  // The next draft must not come first.
  add_to_index(position);
}

void ReceiptLog::discard() {
  if (!drafted_) return;
  drafted_ = false;
  header_->draft.store(0, std::memory_order_release);
  std::atomic_signal_fence(std::memory_order_seq_cst);  // The next draft must not come first.
}

void ReceiptLog::tick() {
  header_->now = ++now_;
  const std::uint64_t old_begin = begin_;
  while (begin_ < end_ && now_ - record_at(begin_).written > receipt_lifetime.count() + spare_ticks + 1) {
    const Record& record = record_at(begin_);
    Index& index = index_[part_of(record.key)];
    if (const auto latest = index.find(record.key); latest != index.end() && latest->second == begin_) {
      index.erase(latest);
    }
    begin_ = std::min(begin_ + record.size(), end_);
  }
  if (begin_ != old_begin) {
    if (begin_ == end_) index_ = {};
    header_->begin.store(begin_, std::memory_order_release);
    release(old_begin, begin_);
  }
  refill_headroom();
}

}  // namespace convene::daemon
