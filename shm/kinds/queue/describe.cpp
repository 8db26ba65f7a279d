// A Queue's options, status and failures.

#include <map>

#include "shm/base/reports.hpp"
#include "shm/kinds/queue/queue.hpp"

namespace convene::shm::queue {
namespace {

constexpr i64 default_capacity = 16 << 20;
constexpr i64 default_attempts = 3;
constexpr std::size_t items_shown = 8;
constexpr std::size_t summary_bytes = 64;

// Reads only the two ends of a long item.
std::string summary_at(const HeapReader& reader, Position position) {
  const u64 length = reader.word(position.address());
  const u64 start = position.address() + Record::header;
  if (length <= 2 * summary_bytes) return summary_of(reader.bytes(start, length));
  return summary_of(reader.bytes(start, summary_bytes) +
                    reader.bytes(start + length - summary_bytes, summary_bytes));
}

}  // namespace

Blueprint Queue::blueprint(std::string_view name, const Options& options) {
  const i64 bytes = options.capacity.value_or(default_capacity);
  const i64 tries = options.attempts.value_or(default_attempts);
  check_range(name, "capacity", bytes, max_capacity);
  check_range(name, "number of attempts", tries, max_attempts);
  return {.identity = {.format = third_format, .kind = own_kind, .value_size = sizeof(Control)},
          .word = Capacity::put(static_cast<u64>(bytes)) | Attempts::put(static_cast<u64>(tries)),
          .slots = first_slots};
}

void Queue::check_options(const Options& options) const {
  check_shape(name(), shape(), {own_kind, options.capacity.value_or(0)});
  if (options.attempts.value_or(attempts()) == attempts()) return;
  throw_error(Errc::wrong_kind, name(),
              "it gives each item " + std::to_string(attempts()) + " attempts, not " +
                  std::to_string(*options.attempts) + "; give the same, or remove it and make it again");
}

std::string summary_of(std::string_view data) {
  constexpr std::size_t half = (summary_bytes - 3) / 2;
  if (data.size() <= summary_bytes) return cut(data, summary_bytes);
  std::string_view last = data.substr(data.size() - half);
  while (!last.empty() && (last.front() & 0xc0) == 0x80) last.remove_prefix(1);  // Inside a character.
  return cut(data.substr(0, summary_bytes), half) + "..." + cut(last, half);
}

// A record never changes, and is never freed.
std::vector<Failure> Queue::failures() const {
  std::vector<std::pair<u32, Failure>> records;
  for (u32 number = 1; number <= capacity(); ++number) {
    const ItemState state = state_of(number);
    if (state.stage != Stage::recorded && state.stage != Stage::lost) continue;
    const Holder who = holder_of(number);
    Failure failure{.pid = who.pid, .label = who.label, .lost = state.stage == Stage::lost};
    failure.reason = slot(number).reason.load();
    if (failure.lost && failure.reason.empty()) failure.reason = "its process died, exited or called exec";
    if (failure.lost && attempts() > 1)
      failure.reason += "; it has had " + std::to_string(attempts()) + " attempts";
    failure.time += std::chrono::system_clock::duration(slot(number).ttl);
    failure.item_id = item_id_of(number);
    failure.item = who.address;
    records.emplace_back(state.link, std::move(failure));
  }
  std::ranges::sort(records, {}, &std::pair<u32, Failure>::first);
  std::vector<Failure> failures;
  failures.reserve(records.size());
  for (auto& record : records) failures.push_back(std::move(record.second));
  lead_with_cause(failures);
  return failures;
}

void Queue::describe(Status& status) {
  const Control& shared = control();
  const std::array<u64, 2> lockers{shared.put_lock.holder, shared.take_lock.holder};
  describe_items(status);
  // One that has held a lock all this time may be stopped, and in everybody's way.
  for (const Side side : {Side::put, Side::take}) {
    const u64 holder = lock_of(side).holder;
    if (holder == 0 || holder != lockers.at(side == Side::put ? 0 : 1)) continue;
    status.holders.push_back({.pid = static_cast<pid_t>(SideLock::Pid::get(holder)),
                              .label = side == Side::put ? "inside put" : "inside take",
                              .fingerprint = fingerprint(SideLock::Seat::get(holder))});
  }
  status.failures = failures();
  status.failure_count = std::max(static_cast<i64>(shared.failed), std::ssize(status.failures));
  status.attempts = attempts();
  status.closed = shared.closing != 0;
}

// Takes no lock, so an item's bytes count only if it has not moved on while they were read.
void Queue::describe_items(Status& status) {
  const Control& shared = control();
  const u64 ended = shared.ended;
  const u64 refunded = shared.refunded;
  const u64 taken = shared.taken;
  const u64 put = shared.put;
  status.ended = static_cast<i64>(ended);
  status.count = static_cast<i64>(put - ended);
  status.bytes = static_cast<i64>(shared.charged - refunded);
  if (put == ended) return;

  const HeapReader reader(*this);
  std::map<u64, std::string> returned;
  for (u32 number = 1; number <= capacity(); ++number) {
    const ItemState state = state_of(number);
    if (state.stage < Stage::taken || state.stage > Stage::returned) continue;
    Holder who = holder_of(number);
    who.tasks = 1;
    who.item_id = item_id_of(number);
    who.item = summary_at(reader, position_of(number));
    if (state_of(number).stage != state.stage || item_id_of(number) != who.item_id) continue;
    if (state.stage == Stage::returned) {
      returned.emplace(who.item_id, who.item);
    } else {
      status.holders.push_back(who);
    }
  }
  status.unclaimed = static_cast<i64>(put - taken + returned.size());
  for (const auto& [id, item] : returned) status.next.push_back(item);

  const u64 head = shared.head;
  Position at = head_position(head);
  for (u64 id = taken; id < put && status.next.size() < items_shown; ++id) {
    if (reader.word(at.address()) == Record::chunk_ends)
      at = {reader.word(at.extent + offsetof(Extent, next))};
    const u64 record = reader.word(at.address());
    if (record == Record::chunk_ends) break;
    status.next.push_back(summary_at(reader, Record::item_of(record, at)));
    at.offset += Record::size_of(record);
  }
  const bool unmoved = shared.take_lock.journal.progress == 0 && shared.taken == taken && shared.head == head;
  status.next.resize(std::min(items_shown, unmoved ? status.next.size() : returned.size()));
}

}  // namespace convene::shm::queue
