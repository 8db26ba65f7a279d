#include "shm/kinds/members.hpp"

#include <boost/crc.hpp>
#include <map>

namespace convene::shm {
namespace {

constexpr u32 window = 32;
constexpr u32 all_windows = (max_slots + 1) / window;

// The same in every build, since it is part of the format.
u32 hash_of(std::string_view name) {
  boost::crc_32_type crc;
  crc.process_bytes(name.data(), name.size());
  return crc.checksum();
}

// The first of a name's usual slots, up to `last`, that `accepts`; or 0.
template <class Accepts>
u32 first_in_regions(u32 hash, u32 last, Accepts accepts) {
  u64 scattered = hash;
  for (u32 start = 0, size = window; start < last; start += size, size = start) {
    scattered *= 0x9e37'79b9'7f4a'7c15;  // Names that collide in one region part in the next.
    const u32 offset = size == window ? 0 : Bits<40, 24>::get32(scattered);
    for (u32 step = 0; step < window; ++step) {
      const u32 number = 1 + start + (offset + step) % size;
      if (number <= last && accepts(number)) return number;
    }
  }
  return 0;
}

// The same for one further window. The stride is odd, so these cover the whole table.
template <class Accepts>
u32 first_in_extra_window(u32 hash, u32 index, u32 last, Accepts accepts) {
  const u32 start = (hash + index * (hash >> 16 | 1)) % all_windows * window;
  for (u32 number = start + 1; number <= std::min(start + window, last); ++number) {
    if (accepts(number)) return number;
  }
  return 0;
}

}  // namespace

MemberSlots find_member(const Object& object, std::string_view name) {
  const Header& header = object.header();
  MemberSlots found;
  if (name.empty() || header.expected.stamp() == 0) return found;
  const u32 hash = hash_of(name);
  const auto is_open = [&](u32 number) {
    const Slot& slot = object.slot(number);
    if (slot.name_hash != hash) return false;
    const Pair seen = slot.cell.load();
    const Cell cell = Cell::from(seen.value);
    if (cell.use == Use::free || slot.label.load() != name) return false;
    if (cell.holds_tasks() && is_named_member(slot)) found.held = number;
    if (cell.is_record() && is_named_member(slot) && seen.stamp > header.cleared.stamp())
      found.failed = number;
    return cell.use == Use::expected || cell.is_vacancy();
  };
  found.open = first_in_regions(hash, object.capacity(), is_open);
  for (u32 index = 0; found.open == 0 && index < header.extra_windows; ++index) {
    found.open = first_in_extra_window(hash, index, object.capacity(), is_open);
  }
  return found;
}

u32 take_member_slot(Object& object, std::string_view name, u64 seat) {
  const u32 hash = hash_of(name);
  const auto try_take = [&](u32 candidate) {
    if (!object.grow(candidate)) object.throw_no_slot(Errc::no_space);
    return object.try_take(candidate, seat);
  };
  u32 number = first_in_regions(hash, max_slots, try_take);
  if (number == 0) object.recover(Search::everyone);
  for (std::uint16_t tried = 1; number == 0; ++tried) {
    if (tried > all_windows) object.throw_no_slot(Errc::limit_reached);
    number = first_in_extra_window(hash, tried - 1U, max_slots, try_take);
    if (number == 0) continue;
    object.extend_format(third_format);
    raise_to(object.header().extra_windows, tried);
  }
  object.slot(number).name_hash = hash;
  object.slot(number).label.store(name);
  return number;
}

std::vector<std::string> expected_members(const Object& object) {
  if (object.header().expected.value() == 0) return {};
  std::map<u64, std::string> by_version;
  for (u32 number = 1; number <= object.capacity(); ++number) {
    const Slot& slot = object.slot(number);
    const Pair cell = slot.cell.load();
    if (Cell::from(cell.value).use != Use::expected) continue;
    std::string name = slot.label.load();
    if (slot.cell.load() == cell) by_version.emplace(cell.stamp, std::move(name));
  }
  std::vector<std::string> names;
  names.reserve(by_version.size());
  for (auto& [version, name] : by_version) names.push_back(std::move(name));
  return names;
}

Deadline end_of_vacancy(Cell vacancy) {
  return vacancy.seat == Cell::Seat::max ? never : Deadline(std::chrono::milliseconds(vacancy.seat));
}

Cell new_vacancy(const Object& object, Use use) {
  const Deadline end = saturating_sum(now_ns(), object.header().replace_within);
  const auto milliseconds = static_cast<u64>(end.time_since_epoch() / std::chrono::milliseconds(1)) + 1;
  return {std::min(milliseconds, Cell::Seat::max), use, 0};
}

}  // namespace convene::shm
