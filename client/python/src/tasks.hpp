#pragma once

// WaitGroup, Barrier and Semaphore.

#include <convene/convene.hpp>

#include "client/python/src/interpreter.hpp"

namespace convene::python {

/// A Member, which only one thread or asyncio task may use at a time.
class GuardedMember {
 public:
  explicit GuardedMember(Member member)
      : member_(std::move(member)), phase_(member_.phase()), replacements_(member_.replacements()) {}

  /// The right to use the member. Make and destroy it with the GIL.
  class Use {
   public:
    explicit Use(GuardedMember& owner);
    Use(const Use&) = delete;
    Use& operator=(const Use&) = delete;
    ~Use();

    [[nodiscard]] Member& member() const { return owner_.member_; }

   private:
    GuardedMember& owner_;
  };

  [[nodiscard]] std::uint64_t phase() const { return phase_; }
  [[nodiscard]] std::int64_t replacements() const { return replacements_; }

 private:
  Member member_;
  // Copies, which others may read during a wait.
  std::uint64_t phase_;
  std::int64_t replacements_;
  bool in_use_ = false;
};

/// Makes a Holding of convene/_api around `held`, unless that is None. No Python frame sees it on its way, so
/// no traceback can keep it.
nb::object wrap(nb::handle type, nb::handle handle, nb::handle label, nb::handle held);

}  // namespace convene::python
