#include "shm/kinds/semaphore.hpp"

namespace convene::shm {

Blueprint Semaphore::blueprint(std::string_view name, i64 slots) {
  check_size(name, own_kind, slots);
  return {.identity = {.kind = own_kind, .value_size = PermitNumbers::bitmap_bytes(slots)}, .size = slots};
}

Semaphore::Semaphore(File& file, const Identity& identity, Role role)
    : Tasks(file, identity, role, Size::limit) {
  if (size_ == 0 || identity.value_size != PermitNumbers::bitmap_bytes(size_))
    throw_corrupt("its size is out of range");
}

u64 Semaphore::next_state(u64 state, const Change& change) const {
  const PermitNumbers numbers(*this);
  if (change.op == Op::resize) {
    if (change.slot != size()) numbers.reserve(change.slot);
    return state | ThirdFormat::put(1);
  }
  if (change.added.running == 0) return state;
  const u32 count = cell(change.slot).units();
  const u64 rest = state & (ThirdFormat::put(1) | Running::put(Running::max));
  if (change.added.running < 0) return (rest - Running::put(count)) | slot(change.slot).links.value();
  const i64 limit = size();
  if (count > 1) {
    numbers.reserve(limit);
    extend_format(third_format);
  }
  const auto [first, last] = numbers.lowest_free(count, limit);
  return (rest + Running::put(count)) | First::put(first) | Span::put(last - first) |
         ThirdFormat::put(count > 1 ? 1 : 0);
}

[[gnu::flatten]] void Semaphore::settle_state(const Word& word) {
  if (word.op == u32(Op::nothing) || word.op == u32(Op::resize)) return;
  const bool taken = !ends_task(word.op);
  if (taken && slot(word.slot).links.stamp() >= word.version) return;  // They are settled last.
  PermitNumbers(*this).settle(taken, range_in(word.state), word.slot, word.version);
  const u64 range = word.state & (First::put(First::max) | Span::put(Span::max));
  if (taken) slot(word.slot).links.advance_to({range, word.version});
}

std::vector<i64> Semaphore::numbers_in(u32 number) {
  settle();
  return PermitNumbers(*this).list(range_in(slot(number).links.value()), number);
}

void Semaphore::describe_task(u32 number, Holder& holder, Status& /*status*/) const {
  const PermitNumbers::Range range = range_in(slot(number).links.value());
  holder.slot = range.first;
  holder.slots = PermitNumbers(*this).list(range, number);
}

// A waiter does not take a slot to keep, since the table may be full and it has one already.
u32 Semaphore::kept_slot_for(const NewTask& task, u64 place) {
  if (task.seat != 0 || task.lease || task.units != 1) return 0;
  if (kept_.get() == 0 && place == 0) {
    const ForkGuard guard;
    if (kept_.get() == 0) {
      kept_label_ = task.label;
      const u32 number = take_slot();
      slot(number).label.store(task.label);
      static_cast<void>(kept_.exchange(number));
    }
  }
  const u32 kept = kept_.get();
  return kept != 0 && task.label == kept_label_ ? kept : 0;
}

std::optional<Effect> Semaphore::try_begin(const NewTask& task, const BeforeSwap& before_swap, u64 place) {
  if (task.units != 1) check_slots(name(), task.units, size());
  const u32 kept = kept_slot_for(task, place);
  bool needs_own_slot = false;
  const auto plan = [&](const Word& word) -> std::optional<Change> {
    if (!has_room(word, place, task.units)) return std::nullopt;
    needs_own_slot = kept == 0 || cell(kept).count != 0;
    if (needs_own_slot) return std::nullopt;
    slot(kept).since.store(std::time(nullptr), std::memory_order_relaxed);  // For display only.
    return Change{Op::hold_one, kept, {0, 1}};
  };
  if (const std::optional<Word> word = commit(plan, before_swap)) return effect_of(*word);
  return needs_own_slot ? Tasks::try_begin(task, before_swap, place) : std::nullopt;
}

}  // namespace convene::shm
