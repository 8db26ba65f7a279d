#include "shm/kinds/queue/store.hpp"

#include "shm/segment/commit.hpp"

namespace convene::shm::queue {

Store::Store(File& file, const Identity& identity, Role role) : Object(file, identity, role) {
  if (identity.value_size != sizeof(Control)) throw_corrupt("its sizes do not fit the file");
}

Atomic& Store::word_at(u64 address) {
  const u64 index = Address::Index::get(address);
  if (Address::Region::get(address) == Address::in_heap) return heap_.word(index);
  if (Address::Region::get(address) == Address::in_slot) return slot(static_cast<u32>(index)).place;
  if (index >= sizeof(Control) || index % sizeof(u64) != 0) throw_corrupt("its journal names no word");
  return *reinterpret_cast<Atomic*>(value() + index);
}

void Store::replay(Journal& journal) {
  const u64 progress = journal.progress;
  const u64 size = std::min<u64>(Journal::Size::get(progress), journal.entries.size());
  for (u64 next = Journal::Next::get(progress); next < size; ++next) {
    journal.progress = Journal::Size::put(size) | next;
    word_at(journal.entries[next].address) = journal.entries[next].value.load();
  }
  journal.progress = 0;
}

[[gnu::noinline]] bool Locked::retry(SideLock& lock, u64 own, int tries) {
  for (Backoff backoff; --tries > 0;) {
    backoff.pause();
    u64 holder = lock.holder;
    if (holder == 0 && lock.holder.compare_exchange_strong(holder, own)) return true;
  }
  return false;
}

}  // namespace convene::shm::queue
