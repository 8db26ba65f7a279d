#include "shm/kinds/semaphore.hpp"

#include <bit>

namespace convene::shm {
namespace {

constexpr u64 numbers_per_cell = 64;

u32 bitmap_bytes(i64 slots) {
  return static_cast<u32>(round_up(static_cast<u64>(slots), numbers_per_cell) / numbers_per_cell *
                          sizeof(AtomicPair));
}

}  // namespace

Blueprint Semaphore::blueprint(std::string_view name, i64 slots) {
  check_size(name, own_kind, slots);
  return {.identity = {.kind = own_kind, .value_size = bitmap_bytes(slots)}, .size = slots};
}

Semaphore::Semaphore(File& file, const Identity& identity, Role role)
    : Tasks(file, identity, role, Size::limit) {
  if (size_ == 0 || identity.value_size != bitmap_bytes(size_)) throw_corrupt("its size is out of range");
}

AtomicPair& Semaphore::bitmap_cell(u64 number) const {
  if (number >= static_cast<u64>(size_)) throw_corrupt("a permit's number is out of range");
  return reinterpret_cast<AtomicPair*>(value())[number / numbers_per_cell];
}

// The cells can be full only if they are newer than the word that showed room, and then the commit fails.
u64 Semaphore::lowest_free_number() const {
  for (u64 base = 0; base < static_cast<u64>(size_); base += numbers_per_cell) {
    const auto taken = static_cast<u64>(std::countr_one(bitmap_cell(base).value()));
    if (taken < numbers_per_cell) return std::min(base + taken, static_cast<u64>(size_) - 1);
  }
  return 0;
}

u64 Semaphore::next_state(u64 state, const Change& change) const {
  if (change.added.running == 0) return state;
  const u64 number = change.added.running > 0 ? lowest_free_number() : slot(change.slot).links.value();
  return Number::put(number) | Running::put(Running::get(state) + static_cast<u64>(change.added.running));
}

void Semaphore::settle_state(const Word& word) {
  if (word.op == u32(Op::nothing)) return;
  const u64 number = Number::get(word.state);
  const u64 bit = u64{1} << number % numbers_per_cell;
  const bool taken = !ends_task(word.op);
  bitmap_cell(number).advance(word.version, [&](u64 bits) { return taken ? bits | bit : bits & ~bit; });
  if (taken) slot(word.slot).links.advance_to({number, word.version});
}

void Semaphore::describe_task(u32 number, Holder& holder, Status& /*status*/) const {
  holder.slot = Number::get32(slot(number).links.value());
}

u32 Semaphore::kept_slot_for(std::string_view label) {
  if (kept_.get() == 0) {
    const ForkGuard guard;
    if (kept_.get() == 0) {
      kept_label_ = label;
      const u32 number = take_slot();
      slot(number).label.store(label);
      static_cast<void>(kept_.exchange(number));
    }
  }
  return label == kept_label_ ? kept_.get() : 0;
}

std::optional<Effect> Semaphore::try_begin(const NewTask& task, const BeforeSwap& before_swap, u64 place) {
  const u32 kept = task.seat == 0 && !task.lease ? kept_slot_for(task.label) : 0;
  bool needs_own_slot = false;
  const auto plan = [&](const Word& word) -> std::optional<Change> {
    if (!has_room(word, place)) return std::nullopt;
    needs_own_slot = kept == 0 || cell(kept).count != 0;
    if (needs_own_slot) return std::nullopt;
    slot(kept).since.store(std::time(nullptr), std::memory_order_relaxed);  // For display only.
    return Change{Op::hold_one, kept, {0, 1}};
  };
  if (const std::optional<Word> word = commit(plan, before_swap)) return effect_of(*word);
  return needs_own_slot ? Tasks::try_begin(task, before_swap, place) : std::nullopt;
}

}  // namespace convene::shm
