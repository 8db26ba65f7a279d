// The limit on how many tasks run at once. A commit compares it with the word that it replaces, and a resize
// is a change of the same word, so nothing can let too many in.

#include "shm/kinds/tasks.hpp"
#include "shm/owner/doorbell.hpp"

namespace convene::shm {

i64 Tasks::size_in(const Word& word) const {
  const u64 size = is_resize(word) ? word.slot : resized().value();
  if (size > u64{max_size}) throw_corrupt("its size is out of range");
  return size != 0 ? static_cast<i64>(size) : size_;
}

i64 Tasks::room_in(const Word& word) const {
  if (size_ == 0 || size_means_ != Size::limit) return max_running;
  return size_in(word) - (counts_of(word.state).running - expected() - vacancies());
}

i64 Tasks::room() {
  const Word word = Word::from(header().word.load());
  if (word.op >= u32(Op::fail)) settle(word);  // Until then, `expected` or `vacancies` is off by one.
  return room_in(word);
}

bool Tasks::has_room(const Word& word, u64 place, i64 units) const {
  if (size_ == 0) return true;
  const i64 spare = room_in(word) - units;
  return spare >= 0 && spare >= RoomQueue(*this).wanted_ahead(place);
}

// A program of version 0.2 would overlook a Semaphore's `ThirdFormat` after `Op::nothing`.
Tasks::Change Tasks::empty_change() const {
  const bool marked = kind() == Kind::semaphore && std::atomic_ref(header().identity.format) == third_format;
  return marked ? Change{Op::resize, static_cast<u32>(size())} : Change{};
}

void Tasks::resize(i64 size, const BeforeSwap& before_swap) {
  check_resize(name(), shape(), size);
  const auto plan = [&](const Word& word) {
    if (size == size_in(word)) return empty_change();
    const Change change{Op::resize, static_cast<u32>(size)};
    static_cast<void>(next_state(word.state, change));  // A refusal must leave the format alone.
    extend_format(third_format);
    return change;
  };
  commit(plan, before_swap);
  ring_all(*this);  // Any waiter may now have room, or want more than there is.
}

}  // namespace convene::shm
