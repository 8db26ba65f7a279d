#include "shm/kinds/cond_queue.hpp"

#include "shm/wait/doorbell.hpp"

namespace convene::shm {
namespace {

// What a change did to the slot that it names. The numbers are part of the format.
enum class LineOp : u32 {
  nothing,
  join,      // It stands behind `other`, if anybody.
  signal,    // It was first, and is signalled.
  withdraw,  // It has left. If it had neighbours on both sides, `other` was the one before it.
  pass_on,   // Its signal went to `other`, if anybody, who was first.
  broadcast,
};

// A slot's `links` while it is in line. The first's `Before` and the last's `After` are stale, and never
// used.
using Before = Bits<0, 16>;
using After = Bits<16, 16>;

}  // namespace

// A Cond's part of the word.
struct Line::Ends {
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
std::optional<Word> Line::commit(Plan&& plan) {
  const std::optional<Word> word = shm::commit(
      header_.word, [&](const Word& last) { settle(last); }, plan);
  if (word) settle(*word);
  return word;
}

void Line::set_use(u32 slot, Use use, u64 version) {
  object_.slot(slot).cell.advance(version, [&](u64 cell) { return Cell{Cell::from(cell).seat, use}.pack(); });
}

void Line::link(u32 before, u32 after, u64 version) {
  object_.slot(before).links.advance(
      version, [&](u64 links) { return Before::put(Before::get(links)) | After::put(after); });
  object_.slot(after).links.advance(
      version, [&](u64 links) { return Before::put(before) | After::put(After::get(links)); });
}

// Signals form a run while each goes to a waiter that the one before could have had. When a waiter in the run
// dies, those behind it each move up by one signal, so it is the run's last signal that is left over. Once a
// run has ended, nobody who waited during it is in line any more.
void Line::note_signal(u64 ticket, u64 version) {
  const Pair last = header_.signals.load();
  header_.signals.advance_to({ticket < last.stamp ? last.value : version, version});
}

bool Line::may_inherit(u64 ticket, u64 signalled) const {
  const Pair last = header_.signals.load();
  return signalled >= last.value && ticket < last.stamp;
}

// The named slot's cell is settled last. What is read from that slot before its stamp is seen to be old is
// therefore what the change found there.
void Line::settle(const Word& word) {
  const auto op = static_cast<LineOp>(word.op);
  if (op == LineOp::nothing) return;
  if (op == LineOp::broadcast) return header_.released.advance_to({0, word.version});
  const Slot& slot = object_.slot(word.slot);
  const u32 after = After::get32(slot.links.value());
  const u64 stamp = slot.cell.stamp();
  if (stamp >= word.version) return;

  const u32 other = Ends::from(word.state).other;
  switch (op) {
    case LineOp::join:
      if (other != 0) link(other, word.slot, word.version);
      return set_use(word.slot, Use::queued, word.version);
    case LineOp::signal:
      note_signal(stamp, word.version);
      return set_use(word.slot, Use::signalled, word.version);
    case LineOp::withdraw:
      if (other != 0) link(other, after, word.version);
      return set_use(word.slot, Use::idle, word.version);
    case LineOp::pass_on:
      if (other != 0) set_use(other, Use::signalled, word.version);
      return set_use(word.slot, Use::idle, word.version);
    default:
      object_.throw_corrupt("its last change is of no known kind");
  }
}

Line::Ends Line::without(const Word& word, u32 slot) const {
  const Ends ends = Ends::from(word.state);
  if (ends.first == ends.last) return {};
  const u64 links = object_.slot(slot).links.value();
  if (slot == ends.first) return {After::get32(links), ends.last};
  if (slot == ends.last) return {ends.first, Before::get32(links)};
  return {ends.first, ends.last, Before::get32(links)};
}

u64 Line::join(u32 slot) {
  object_.check_not_removed();
  const auto plan = [&](const Word& word) {
    const Ends ends = Ends::from(word.state);
    return word.then(LineOp::join, slot, Ends{ends.first != 0 ? ends.first : slot, slot, ends.last}.pack());
  };
  return commit(plan)->version;
}

bool Line::withdraw(u32 slot, u64 seat) {
  const auto plan = [&](const Word& word) -> std::optional<Word> {
    const Pair cell = object_.slot(slot).cell.load();
    if (Cell::from(cell.value).seat != seat || !is_in_line(cell)) return std::nullopt;
    return word.then(LineOp::withdraw, slot, without(word, slot).pack());
  };
  return commit(plan).has_value();
}

std::optional<u32> Line::pass_on(u32 slot, u64 seat) {
  const auto plan = [&](const Word& word) -> std::optional<Word> {
    const Pair cell = object_.slot(slot).cell.load();
    if (cell.value != Cell{seat, Use::signalled}.pack()) return std::nullopt;
    Ends ends = Ends::from(word.state);
    const u32 heir = ends.first;
    ends.other = 0;
    if (heir != 0 && may_inherit(object_.slot(heir).cell.stamp(), cell.stamp)) {
      ends = without(word, heir);
      ends.other = heir;
    }
    return word.then(LineOp::pass_on, slot, ends.pack());
  };
  const std::optional<Word> word = commit(plan);
  if (!word) return std::nullopt;
  const u32 heir = Ends::from(word->state).other;
  if (heir != 0) ring(object_, heir);
  return heir;
}

void Line::signal() {
  object_.check_not_removed();
  if (Ends::from(header_.word.value()).first == 0) return;
  const auto plan = [&](const Word& word) -> std::optional<Word> {
    const u32 first = Ends::from(word.state).first;
    if (first == 0) return std::nullopt;
    return word.then(LineOp::signal, first, without(word, first).pack());
  };
  if (const std::optional<Word> word = commit(plan)) ring(object_, word->slot);
}

void Line::broadcast() {
  object_.check_not_removed();
  if (Ends::from(header_.word.value()).first == 0) return;
  const auto plan = [](const Word& word) { return word.then(LineOp::broadcast, 0, Ends{}.pack()); };
  ring_all(object_, commit(plan)->version);
}

void Line::recover(Probe& probe, Search search, Recoveries& done) {
  settle();
  for (u32 slot = 1; slot <= object_.capacity(); ++slot) {
    // The heir of a signal may be dead too.
    u32 next = slot;
    for (u32 step = 0; next != 0 && step < max_slots; ++step) next = recover_slot(next, probe, search, done);
  }
}

// Returns the slot that inherited a signal, if any.
u32 Line::recover_slot(u32 slot, Probe& probe, Search search, Recoveries& done) {
  const Cell suspect = object_.cell(slot);
  const bool matters =
      suspect.use == Use::signalled || (suspect.use == Use::queued && search == Search::everyone);
  if (!matters || !probe.is_dead(suspect.seat)) return 0;
  const Holder who = holder_of(object_, slot);
  if (withdraw(slot, suspect.seat)) {
    done.push_back({Recovery::What::waiter, who});
  } else if (const std::optional<u32> heir = pass_on(slot, suspect.seat)) {
    done.push_back({Recovery::What::signal, who});
    return *heir;
  } else if (const Pair cell = object_.slot(slot).cell.load();
             cell.value == Cell{suspect.seat, Use::queued}.pack() && !is_in_line(cell)) {
    object_.free_slot(slot, cell);  // A broadcast had released it.
  }
  return 0;
}

}  // namespace convene::shm
