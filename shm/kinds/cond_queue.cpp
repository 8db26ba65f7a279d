#include "shm/kinds/cond_queue.hpp"

#include "shm/owner/doorbell.hpp"

namespace convene::shm {
namespace {

// What a change did to the slot that it names. The numbers are part of the format.
enum class CondOp : u32 {
  nothing,
  join,      // It stands behind `other`, if anybody.
  signal,    // It was first, and is signalled.
  withdraw,  // It has left. If it had neighbours on both sides, `other` was the one before it.
  pass_on,   // Its signal went to `other`, if anybody, who was first.
  broadcast,
};

// A slot's `links` while it is in line. The first's `Before` and the last's `After` are stale and unused.
using Before = Bits<0, 16>;
using After = Bits<16, 16>;

}  // namespace

// A Cond's part of the word.
struct CondQueue::Ends {
  u32 first = 0;
  u32 last = 0;
  u32 other = 0;  // A second slot that the change names.

  using First = Bits<0, 16>;
  using Last = Bits<16, 16>;
  using Other = Bits<32, 16>;
  static Ends from(u64 state) { return {First::get32(state), Last::get32(state), Other::get32(state)}; }
  [[nodiscard]] u64 pack() const { return First::put(first) | Last::put(last) | Other::put(other); }
};

template <class Plan>
std::optional<Word> CondQueue::commit(Plan&& plan) {
  const std::optional<Word> word = shm::commit(
      header().word, [&](const Word& last) { settle(last); }, plan);
  if (word) settle(*word);
  return word;
}

void CondQueue::settle_use(u32 number, Use use, u64 version) {
  slot(number).cell.advance(version, [&](u64 cell) { return Cell{Cell::from(cell).seat, use}.pack(); });
}

void CondQueue::link(u32 before, u32 after, u64 version) {
  slot(before).links.advance(version,
                             [&](u64 links) { return Before::put(Before::get(links)) | After::put(after); });
  slot(after).links.advance(version,
                            [&](u64 links) { return Before::put(before) | After::put(After::get(links)); });
}

// Signals form a run while each goes to a waiter that the one before could have had. When a waiter in the run
// dies, those behind it each move up by one signal, so it is the run's last signal that is left over. Once a
// run has ended, nobody who waited during it is in line any more.
void CondQueue::note_signal(u64 ticket, u64 version) {
  const Pair last = header().signals.load();
  header().signals.advance_to({ticket < last.stamp ? last.value : version, version});
}

bool CondQueue::may_inherit(u64 ticket, u64 signalled) const {
  const Pair last = header().signals.load();
  return signalled >= last.value && ticket < last.stamp;
}

// The named slot's cell is settled last. What is read from that slot before its stamp is seen to be old is
// therefore what the change found there.
void CondQueue::settle(const Word& word) {
  const auto op = static_cast<CondOp>(word.op);
  if (op == CondOp::nothing) return;
  if (op == CondOp::broadcast) return header().released.advance_to({0, word.version});
  const Slot& named = slot(word.slot);
  const u32 after = After::get32(named.links.value());
  const u64 stamp = named.cell.stamp();
  if (stamp >= word.version) return;

  const u32 other = Ends::from(word.state).other;
  switch (op) {
    case CondOp::join:
      if (other != 0) link(other, word.slot, word.version);
      return settle_use(word.slot, Use::queued, word.version);
    case CondOp::signal:
      note_signal(stamp, word.version);
      return settle_use(word.slot, Use::signalled, word.version);
    case CondOp::withdraw:
      if (other != 0) link(other, after, word.version);
      return settle_use(word.slot, Use::idle, word.version);
    case CondOp::pass_on:
      if (other != 0) settle_use(other, Use::signalled, word.version);
      return settle_use(word.slot, Use::idle, word.version);
    default:
      throw_corrupt("its last change is of no known kind");
  }
}

CondQueue::Ends CondQueue::without(const Word& word, u32 number) const {
  const Ends ends = Ends::from(word.state);
  if (ends.first == ends.last) return {};
  const u64 links = slot(number).links.value();
  if (number == ends.first) return {After::get32(links), ends.last};
  if (number == ends.last) return {ends.first, Before::get32(links)};
  return {ends.first, ends.last, Before::get32(links)};
}

u64 CondQueue::join(u32 number) {
  check_file_lately();
  const auto plan = [&](const Word& word) {
    const Ends ends = Ends::from(word.state);
    return word.then(CondOp::join, number,
                     Ends{ends.first != 0 ? ends.first : number, number, ends.last}.pack());
  };
  return commit(plan)->version;
}

bool CondQueue::withdraw(u32 number, u64 seat) {
  const auto plan = [&](const Word& word) -> std::optional<Word> {
    const Pair cell = slot(number).cell.load();
    if (Cell::from(cell.value).seat != seat || !is_in_line(cell)) return std::nullopt;
    return word.then(CondOp::withdraw, number, without(word, number).pack());
  };
  return commit(plan).has_value();
}

std::optional<u32> CondQueue::pass_on(u32 number, u64 seat) {
  const auto plan = [&](const Word& word) -> std::optional<Word> {
    const Pair cell = slot(number).cell.load();
    if (cell.value != Cell{seat, Use::signalled}.pack()) return std::nullopt;
    Ends ends = Ends::from(word.state);
    const u32 heir = ends.first;
    ends.other = 0;
    if (heir != 0 && may_inherit(slot(heir).cell.stamp(), cell.stamp)) {
      ends = without(word, heir);
      ends.other = heir;
    }
    return word.then(CondOp::pass_on, number, ends.pack());
  };
  const std::optional<Word> word = commit(plan);
  if (!word) return std::nullopt;
  const u32 heir = Ends::from(word->state).other;
  if (heir != 0) ring(*this, heir);
  return heir;
}

void CondQueue::signal() {
  check_not_removed();
  if (Ends::from(header().word.value()).first == 0) return;
  const auto plan = [&](const Word& word) -> std::optional<Word> {
    const u32 first = Ends::from(word.state).first;
    if (first == 0) return std::nullopt;
    return word.then(CondOp::signal, first, without(word, first).pack());
  };
  if (const std::optional<Word> word = commit(plan)) ring(*this, word->slot);
}

void CondQueue::broadcast() {
  check_not_removed();
  if (Ends::from(header().word.value()).first == 0) return;
  const auto plan = [](const Word& word) { return word.then(CondOp::broadcast, 0, Ends{}.pack()); };
  ring_all(*this, commit(plan)->version);
}

void CondQueue::recover_held(Probe& probe, Search search, Recoveries& done) {
  settle();
  for (u32 number = 1; number <= capacity(); ++number) {
    // The heir of a signal may be dead too.
    u32 next = number;
    for (u32 step = 0; next != 0 && step < max_slots; ++step) next = recover_slot(next, probe, search, done);
  }
}

// Returns the slot that inherited a signal, if any.
u32 CondQueue::recover_slot(u32 number, Probe& probe, Search search, Recoveries& done) {
  const Cell suspect = cell(number);
  const bool matters =
      suspect.use == Use::signalled || (suspect.use == Use::queued && search == Search::everyone);
  if (!matters || !probe.is_dead(suspect.seat)) return 0;
  const Holder who = holder_of(number);
  if (withdraw(number, suspect.seat)) {
    done.push_back({Recovery::What::waiter, who});
  } else if (const std::optional<u32> heir = pass_on(number, suspect.seat)) {
    done.push_back({Recovery::What::signal, who});
    return *heir;
  } else if (const Pair cell = slot(number).cell.load();
             cell.value == Cell{suspect.seat, Use::queued}.pack() && !is_in_line(cell)) {
    free_slot(number, cell);  // A broadcast had released it.
  }
  return 0;
}

void CondQueue::describe(Status& status) {
  for (u32 number = 1; number <= capacity(); ++number) {
    if (is_in_line(slot(number).cell.load())) describe_waiter(number, status);
  }
}

}  // namespace convene::shm
