#pragma once

// The one mechanism under every kind but the locks. A count and its owner's record cannot change in one step,
// so every change is one compare-and-swap on a versioned word that also says what the change was. Whoever
// wants to replace the word first *settles* that change into the side cells. Each cell is stamped with the
// version, so settling twice, or late, is harmless. Nothing locks, and a death leaves work that anyone can
// finish.

#include <optional>

#include "shm/segment/atomic_pair.hpp"

namespace convene::shm {

/// The word, unpacked.
struct Word {
  u64 state = 0;           // 52 bits of the primitive's own.
  u64 version = 0;         // 55 bits: a decade at the highest rate.
  u32 op = 0;              // The last change,
  u32 slot = 0;            // the slot that it named,
  bool receipted = false;  // and whether a receipt depends on it.

  using State = Bits<0, 52>;
  using SlotLow = Bits<52, 12>;  // These two are in the pair's value, the rest in its stamp.
  using SlotHigh = Bits<0, 4>;
  using Op = Bits<4, 4>;
  using Receipted = Bits<8, 1>;
  using Version = Bits<9, 55>;

  static Word from(Pair pair) {
    return {State::get(pair.value), Version::get(pair.stamp), Op::get32(pair.stamp),
            SlotHigh::get32(pair.stamp) << 12 | SlotLow::get32(pair.value), Receipted::get(pair.stamp) != 0};
  }
  /// Whether the packed word's last change was `op` on `slot`. Quicker than unpacking it.
  static bool names(Pair pair, u32 op, u32 slot) {
    constexpr u64 op_and_slot = Op::put(Op::max) | SlotHigh::put(SlotHigh::max);
    return ((pair.stamp & op_and_slot) << 12 | SlotLow::get(pair.value)) == (Op::put(op) << 12 | slot);
  }
  [[nodiscard]] Pair pack() const {
    return {State::put(state) | SlotLow::put(slot), Version::put(version) |
                                                        Receipted::put(receipted ? 1 : 0) | Op::put(op) |
                                                        SlotHigh::put(slot >> 12)};
  }
  template <class Operation>
  [[nodiscard]] Word then(Operation next_op, u32 next_slot, u64 next_state) const {
    return {next_state, version + 1, static_cast<u32>(next_op), next_slot};
  }
};

/// After a lost race, lets the winner keep the cache line for a while.
class Backoff {
 public:
  void pause() {
    for (u32 spin = 0; spin < spins_; ++spin) relax();
    if (spins_ < 256) spins_ *= 4;
  }

 private:
  u32 spins_ = 4;
};

/// Commits the word that `plan` makes of the current, settled one, and returns it. `plan` may decline, or
/// throw, and then nothing changes. What it reads from the cells is either current or makes the commit fail.
template <class Settle, class Plan>
std::optional<Word> commit(AtomicPair& word, Settle&& settle, Plan&& plan) {
  for (Backoff backoff;; backoff.pause()) {
    const Pair seen = word.load();
    const Word current = Word::from(seen);
    settle(current);
    const std::optional<Word> next = plan(current);
    if (!next || word.replace(seen, next->pack())) return next;
  }
}

}  // namespace convene::shm
