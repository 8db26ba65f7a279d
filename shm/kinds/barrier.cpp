#include "shm/kinds/barrier.hpp"

#include "shm/kinds/members.hpp"
#include "shm/owner/processes.hpp"

namespace convene::shm {

Blueprint Barrier::blueprint(std::string_view name, i64 parties, std::span<const std::string> members) {
  check_size(name, own_kind, parties);
  check_members(name, members);
  if (std::ssize(members) > parties) {
    throw_error(Errc::invalid_argument, name, "it has more names than parties; give one name for each party");
  }
  return {.identity = {.kind = own_kind},
          .word = Unclaimed::put(static_cast<u64>(parties) - members.size()),
          .size = parties,
          .members = members};
}

// Joining

bool Barrier::is_join(Op op) {
  return op == Op::hold_one || op == Op::lease || op == Op::hold_member || op == Op::lease_member;
}

std::optional<Effect> Barrier::try_begin(const NewTask& task, const BeforeSwap& before_swap, u64 place) {
  // Tells a late party of this run from one of the next (see runs.hpp). Noted before the member can die.
  const u64 state = header().word.value();
  const i64 unclaimed = counts_of(state).unclaimed;
  if (Broken::get(state) == 0 && unclaimed + expected() > 1 &&
      (unclaimed > 0 || find_member(*this, task.label).open != 0))
    raise_to(header().last_join, Moment::now());
  return Tasks::try_begin(task, before_swap, place);
}

std::optional<Run> Barrier::run() const {
  const i64 yet_to_join = counts_of(header().word.value()).unclaimed + expected();
  return yet_to_join < size_ ? std::optional(Run{yet_to_join > 0, header().last_join}) : std::nullopt;
}

// In this order: whoever changes the total in this phase has first noted the total before it.
i64 Barrier::replacements_before(u64 phase) const {
  if (!replaces()) return 0;
  const u64 total = header().retaken.value();
  const Pair before = header().retaken_before.load();
  return static_cast<i64>(before.stamp > phase ? before.value : total);
}

// Phases

Barrier::Progress Barrier::progress() const {
  for (;;) {
    const u64 base = header().phases;
    const u64 state = header().word.value();
    if (header().phases == base)
      return {base + ((Phase::get(state) - base) & Phase::max), Broken::get(state) != 0};
  }
}

// Keeps the header's `phases` within 32 of the word. Every arrival calls it, and only a barrier's very last
// phase can complete without an arrival.
void Barrier::note_phase(u64 phase) const {
  if (phase % ((Phase::max + 1) / 2) == 0) raise_to(header().phases, phase);
}

// Leaves the bits beyond the state alone.
u64 Barrier::completed_if_all_came(u64 state) {
  if (Broken::get(state) != 0 || Arrived::get(state) != Unclaimed::get(state) + Running::get(state))
    return state;
  return (state & ~Arrived::put(Arrived::max) & ~Phase::put(Phase::max)) | Phase::put(Phase::get(state) + 1);
}

// Swaps only half of the word, and leaves nothing to settle. If the member dies on the way, its `links` may
// count an arrival that the word does not; but then the barrier breaks, and neither matters.
// Where it would leave a vacancy instead, the two must agree, and so it commits.
void Barrier::arrive(u32 number, u64 phase) {
  if (replaces()) return commit_arrival(number, phase, [] { return true; });
  check_file_lately();
  if (Broken::get(header().word.value()) != 0) return;  // It stays among the missing.
  note_phase(phase);
  slot(number).links.replace_value(phase, phase + 1);
  for (;;) {
    const u64 seen = header().word.value();
    if (Broken::get(seen) != 0) return;
    const u64 next = completed_if_all_came(seen + Arrived::put(1));
    if (!header().word.replace_value(seen, next)) continue;
    if (Arrived::get(next) == 0) ring_all(*this);
    return;
  }
}

bool Barrier::arrive(Lease lease, u64 phase) {
  bool live = false;
  commit_arrival(lease.slot, phase, [&] { return live = is_live(lease); });
  return live;
}

void Barrier::commit_arrival(u32 number, u64 phase, const std::function<bool()>& is_member) {
  const auto plan = [&](const Word&) -> std::optional<Change> {
    const Progress now = progress();
    check_phase(name(), phase, now.phases);
    if (!is_member() || now.broken || slot(number).links.value() > phase) return std::nullopt;
    note_phase(phase);
    return Change{Op::arrive, number};
  };
  commit(plan);
}

bool BarrierWait::poll() {
  const Barrier::Progress now = barrier_.progress();
  completed_ = now.phases > phase_;
  return completed_ || now.broken;
}

// What Tasks asks of a kind

u64 Barrier::next_state(u64 state, const Change& change) const {
  state += static_cast<u64>(change.added.unclaimed) * Unclaimed::put(1) +
           static_cast<u64>(change.added.running) * Running::put(1);
  const bool vacates = is_failure(u32(change.op)) && change.added.running == 0;
  if (is_failure(u32(change.op)) && !vacates) return state | Broken::put(1);
  if (is_join(change.op) && replaces()) {
    const u64 phase = progress().phases;  // First, so that the total has all of the earlier phases.
    header().retaken_before.advance_to({header().retaken.value(), phase + 1});
  }
  if (change.op == Op::arrive) return completed_if_all_came(state + Arrived::put(1));
  if ((change.op != Op::finish && !vacates) || Broken::get(state) != 0) return state;
  // An arrival that the member has made in this phase must go with it.
  const bool has_arrived = slot(change.slot).links.value() > progress().phases;
  return completed_if_all_came(has_arrived ? state - Arrived::put(1) : state);
}

void Barrier::settle_state(const Word& word) {
  const auto op = static_cast<Op>(word.op);
  if (op == Op::arrive) {
    slot(word.slot).links.advance(word.version, [](u64 arrivals) { return arrivals + 1; });
  } else if (is_join(op)) {
    slot(word.slot).links.advance_to({progress().phases, word.version});  // That cannot complete without it.
  }
}

u64 Barrier::concerned_by(const Word& word) const {
  const bool completed =
      Arrived::get(word.state) == 0 && (word.op == u32(Op::arrive) || word.op == u32(Op::finish));
  return completed || (is_failure(word.op) && Broken::get(word.state) != 0) ? Word::Version::max : 0;
}

void Barrier::describe(Status& status) {
  status.phase = progress().phases;
  Tasks::describe(status);
}

void Barrier::describe_task(u32 number, Holder& holder, Status& status) const {
  if (slot(number).links.value() > status.phase) return;
  status.missing.push_back(missing_name(holder));
}

}  // namespace convene::shm
