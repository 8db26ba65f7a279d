#include "shm/kinds/members.hpp"

#include <boost/crc.hpp>
#include <map>

namespace convene::shm {
namespace {

constexpr u32 window = 32;

// The same in every build, since it is part of the format.
u32 hash_of(std::string_view name) {
  boost::crc_32_type crc;
  crc.process_bytes(name.data(), name.size());
  return crc.checksum();
}

// The first of a name's possible slots, up to `last`, that `accepts`; or 0.
template <class Accepts>
u32 first_candidate(u32 hash, u32 last, Accepts accepts) {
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

}  // namespace

u32 find_member(const Object& object, std::string_view name) {
  if (name.empty() || object.header().expected.value() == 0) return 0;
  const u32 hash = hash_of(name);
  return first_candidate(hash, object.capacity(), [&](u32 number) {
    const Slot& slot = object.slot(number);
    return slot.name_hash == hash && object.cell(number).use == Use::expected && slot.label.load() == name;
  });
}

u32 take_member_slot(const Object& object, std::string_view name, u64 seat) {
  const u32 hash = hash_of(name);
  const u32 number = first_candidate(hash, max_slots, [&](u32 candidate) {
    if (!object.grow(candidate)) object.throw_no_slot(Errc::no_space);
    return object.try_take(candidate, seat);
  });
  if (number == 0) object.throw_no_slot(Errc::limit_reached);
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

}  // namespace convene::shm
