#pragma once

#include <optional>

#include "shm/owner/object.hpp"
#include "shm/segment/commit.hpp"

namespace convene::shm {

/// A Cond: a doubly linked line of slots. Its ends are in the word, and its links are settled into the slots.
/// A waiter's ticket is the version at which it joined.
class CondQueue final : public Object {
 public:
  static constexpr Kind own_kind = Kind::cond;
  static constexpr Blueprint blueprint{.identity = {.kind = own_kind}};

  using Object::Object;

  /// Puts one of this process's idle slots at the end, and returns its ticket.
  [[nodiscard]] u64 join(u32 number);
  /// Whether a signal or broadcast has reached the slot, as far as settled.
  [[nodiscard]] bool is_called(u32 number) const { return !is_in_line(slot(number).cell.load()); }
  /// Takes the slot out of the line. False if it was called first.
  bool withdraw(u32 number, u64 seat);
  /// Gives the slot's signal, if it has one, to the next waiter that was in line when it was sent.
  /// Returns that waiter's slot, or 0 for none; nothing if there was no signal.
  std::optional<u32> pass_on(u32 number, u64 seat);

  void signal();
  void broadcast();

  /// A broadcast leaves the cells alone, so "queued" counts only with a later ticket.
  [[nodiscard]] bool is_in_line(Pair cell) const {
    return Cell::from(cell.value).use == Use::queued && cell.stamp > header().released.stamp();
  }

  [[nodiscard]] Shape shape() const override { return {own_kind}; }
  void settle() override { settle(Word::from(header().word.load())); }
  [[nodiscard]] LeaseSummary leases() const override { return {}; }
  void extend_leases() override {}

 private:
  struct Ends;

  void recover_held(Probe& probe, Search search, Recoveries& done) override;
  [[nodiscard]] bool has_dead_holder(Probe& /*probe*/) const override { return false; }
  void describe(Status& status) override;

  template <class Plan>
  std::optional<Word> commit(Plan&& plan);
  [[nodiscard]] Ends without(const Word& word, u32 number) const;
  void note_signal(u64 ticket, u64 version);
  [[nodiscard]] bool may_inherit(u64 ticket, u64 signalled) const;
  void settle(const Word& word);
  void settle_use(u32 number, Use use, u64 version);
  void link(u32 before, u32 after, u64 version);
  u32 recover_slot(u32 number, Probe& probe, Search search, Recoveries& done);
};

}  // namespace convene::shm
