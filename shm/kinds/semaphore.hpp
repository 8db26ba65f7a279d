#pragma once

#include <ctime>
#include <string>

#include "shm/kinds/permit_numbers.hpp"
#include "shm/kinds/tasks.hpp"

namespace convene::shm {

/// Tasks under a limit whose ends are never failures. A permit has one or more numbers, which users know as
/// its slots, and counts as that many tasks. The word names the range of numbers that its change took or gave
/// back. That is settled into the holder's `links`, and into the PermitNumbers.
class Semaphore final : public Tasks {
 public:
  static constexpr Kind own_kind = Kind::semaphore;

  /// Throws for a size out of range.
  static Blueprint blueprint(std::string_view name, i64 slots);
  /// The lowest number of the permit that began with this effect, and whether it has others.
  static u32 number_of(const Effect& effect) { return First::get32(effect.state); }
  static bool has_several(const Effect& effect) { return Span::get(effect.state) != 0; }

  Semaphore(File& file, const Identity& identity, Role role);

  /// A process keeps one slot for its first label, which serves one permit of one number at a time.
  [[nodiscard]] std::optional<Effect> try_begin(const NewTask& task, const BeforeSwap& before_swap = {},
                                                u64 place = 0) override;
  /// The common case of `try_begin`: the last change was a release from that slot, and nobody waits.
  [[nodiscard]] std::optional<Effect> try_reacquire(std::string_view label);
  void release(u32 number);

  /// The numbers of the permit that is held in this slot of the table.
  [[nodiscard]] std::vector<i64> numbers_in(u32 number);
  /// The token of the permit that began at `version`.
  [[nodiscard]] u64 token_at(u64 version) const { return header().token_base + version; }

 private:
  // A Semaphore's part of the word.
  using First = Bits<0, 15>;
  using ThirdFormat = Bits<15, 1>;  // Stops a program of version 0.2, to which it is a number out of range.
  using Running = Bits<16, 16>;
  using Span = Bits<32, 16>;  // From the first number to the last.

  [[nodiscard]] static PermitNumbers::Range range_in(u64 state) {
    return {First::get32(state), First::get32(state) + Span::get32(state)};
  }

  [[nodiscard]] Counts counts_of(u64 state) const override { return {0, Running::get32(state)}; }
  [[nodiscard]] u64 next_state(u64 state, const Change& change) const override;
  void settle_state(const Word& word) override;
  [[nodiscard]] u64 concerned_by(const Word& /*word*/) const override { return 0; }
  void describe_task(u32 number, Holder& holder, Status& status) const override;

  [[nodiscard]] u32 kept_slot_for(const NewTask& task, u64 place);

  std::string kept_label_;  // Written before `kept_` is set.
};

inline std::optional<Effect> Semaphore::try_reacquire(std::string_view label) {
  const std::time_t now = std::time(nullptr);
  check_file_lately(now);
  const u32 kept = kept_.get();
  const Pair seen = header().word.load();
  const Word word = Word::from(seen);
  if (word.op != u32(Op::hold_none) || word.slot != kept || kept == 0 || label != kept_label_ ||
      !RoomQueue(*this).is_empty()) {
    return std::nullopt;
  }
  // After a shrink, the number that was given back may be too high, or others may hold all that is allowed.
  const u64 size = resized().value();
  if (size != 0 && std::max(First::get(word.state), Running::get(word.state)) >= size) return std::nullopt;
  slot(kept).since.store(now, std::memory_order_relaxed);  // For display only.
  if (!replace_toggled<Op::hold_none, Op::hold_one>(seen, seen.value + Running::put(1))) return std::nullopt;
  return Effect{.version = word.version + 1, .slot = kept, .state = word.state};
}

inline void Semaphore::release(u32 number) {
  const Pair seen = header().word.load();
  const Word word = Word::from(seen);
  if (word.op != u32(Op::hold_one) || word.slot != number || number != kept_.get() || is_removed() ||
      !replace_toggled<Op::hold_one, Op::hold_none>(seen, seen.value - Running::put(1))) {
    return done(number);
  }
  if (const RoomQueue queue(*this); !queue.is_empty()) queue.ring_first(room());
}

}  // namespace convene::shm
