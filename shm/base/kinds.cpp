#include "shm/base/kinds.hpp"

#include <convene/options.hpp>
#include <sstream>
#include <unordered_set>

#include "shm/base/limits.hpp"
#include "shm/base/text.hpp"

namespace convene {

std::string_view to_string(Kind kind) {
  const std::string_view name = shm::info_of(kind).name;
  return name.empty() ? "unknown" : name;
}

namespace shm {
namespace {

std::string describe_shape(const Shape& shape) {
  const KindInfo info = info_of(shape.kind);
  std::string text = "a " + std::string(info.name);
  if (shape.value_size != 0) {
    text += " of " + std::to_string(shape.value_size) + " bytes aligned to " +
            std::to_string(shape.value_alignment);
  }
  if (shape.size != 0) text += " whose " + std::string(info.size_name) + " is " + std::to_string(shape.size);
  return text;
}

std::string describe_replace_within(std::chrono::nanoseconds time) {
  if (time == time.zero() || time == forever) return time == forever ? "for ever" : "not set";
  return (std::ostringstream() << std::chrono::duration<double>(time).count() << " s").str();
}

void check_terms_for_members(std::string_view name, const Shape& found, const Shape& wanted) {
  if (wanted.members != 0 && found.members != 0 && found.members != wanted.members) {
    throw_error(Errc::wrong_kind, name,
                "it was made with other members; give the same ones, or remove it and make it again");
  }
  if (wanted.replace_within.count() != 0 && found.replace_within != wanted.replace_within) {
    throw_error(Errc::wrong_kind, name,
                "its replace_within is " + describe_replace_within(found.replace_within) + ", and yours is " +
                    describe_replace_within(wanted.replace_within) +
                    "; give the same, or remove it and make it again");
  }
}

}  // namespace

// A sum of FNV-1a hashes, each mixed again so that similar names do not cancel out.
u32 digest_of(std::span<const std::string> members) {
  u64 sum = 0;
  for (const std::string& member : members) {
    u64 hash = 0xcbf2'9ce4'8422'2325;
    for (const char byte : member) hash = (hash ^ static_cast<unsigned char>(byte)) * 0x100'0000'01b3;
    sum += (hash ^ hash >> 32) * 0x9e37'79b9'7f4a'7c15;
  }
  return Bits<32, 32>::get32(sum) | 1;
}

KindInfo info_of(Kind kind) {
  switch (kind) {
    case Kind::wait_group:
      return {"WaitGroup", "limit", default_linger, true};
    case Kind::cond:
      return {"Cond", "", forever};
    case Kind::mutex:
      return {"Mutex", "", forever};
    case Kind::shared:
      return {"Shared", "", forever};
    case Kind::barrier:
      return {"Barrier", "number of parties", {}, true, true};
    case Kind::semaphore:
      return {"Semaphore", "number of slots", forever};
    case Kind::queue:
      return {"Queue", "capacity", forever};
  }
  return {};
}

void check_shape(std::string_view name, const Shape& found, const Shape& wanted) {
  const bool same_kind = found.kind == wanted.kind;
  const bool size_fits = wanted.size == 0 || wanted.size == found.size || wanted.size == found.first_size;
  if (same_kind && size_fits && found.value_size == wanted.value_size &&
      found.value_alignment == wanted.value_alignment) {
    return check_terms_for_members(name, found, wanted);
  }
  const bool lacks_size = same_kind && found.size == 0 && wanted.size != 0;
  throw_error(Errc::wrong_kind, name,
              "it is " + describe_shape(found) + (lacks_size ? " with no limit" : "") + ", not " +
                  describe_shape(wanted) +
                  (same_kind && found.kind != Kind::shared
                       ? "; give the size that it has, or remove it and make it again"
                       : "; open it as what it is, or use another name"));
}

void check_range(std::string_view name, std::string_view what, i64 value, i64 most) {
  if (value >= 1 && value <= most) return;
  throw_error(value < 1 ? Errc::invalid_argument : Errc::limit_reached, name,
              "its " + std::string(what) + " cannot be " + std::to_string(value) + "; give 1 to " +
                  std::to_string(most));
}

void check_size(std::string_view name, Kind kind, i64 size) {
  check_range(name, info_of(kind).size_name, size, max_size);
}

void check_replace_within(std::string_view name, Kind kind, std::chrono::nanoseconds time) {
  if (time < time.zero())
    throw_error(Errc::invalid_argument, name, "replace_within is negative; give 0 or more");
  if (time > time.zero() && kind != Kind::wait_group && kind != Kind::barrier) {
    throw_error(Errc::invalid_argument, name,
                "only a WaitGroup or a Barrier has members to replace; leave replace_within out");
  }
}

void check_resize(std::string_view name, const Shape& found, i64 size) {
  if (found.size == 0 || (found.kind != Kind::semaphore && found.kind != Kind::wait_group)) {
    throw_error(Errc::wrong_kind, name,
                "it is a " + std::string(to_string(found.kind)) +
                    (found.kind == Kind::wait_group ? " with no limit" : "") +
                    "; only a Semaphore, or a WaitGroup that was made with a limit, can be resized");
  }
  check_size(name, found.kind, size);
}

void check_slots(std::string_view name, i64 slots, i64 size) {
  if (slots >= 1 && slots <= size) return;
  throw_error(Errc::invalid_argument, name,
              "a permit cannot take " + std::to_string(slots) + " slots" +
                  (slots < 1 ? "; ask for 1 or more"
                             : ", since it has " + std::to_string(size) + "; ask for fewer, or resize it"));
}

void check_member(std::string_view name, std::string_view member) {
  const auto refuse = [&](const std::string& cause) {
    throw_error(Errc::invalid_argument, name, cause + "; give each member 1 to 128 bytes of UTF-8");
  };
  if (member.empty()) refuse("a member's name is empty");
  if (member.size() > max_label_bytes) {
    refuse("the member " + quote(cut(member, 32) + "...") + " has a name of " +
           std::to_string(member.size()) + " bytes");
  }
  if (cut(member, max_label_bytes) != member)
    refuse("the member " + quote(member) + " has a NUL or is not UTF-8");
}

void check_members(std::string_view name, std::span<const std::string> members) {
  if (std::ssize(members) > max_members) throw_too_many_members(name);
  std::unordered_set<std::string_view> seen;
  for (const std::string& member : members) {
    check_member(name, member);
    if (!seen.insert(member).second) throw_duplicate_member(name, member);
  }
}

void check_phase(std::string_view name, u64 phase, u64 current) {
  if (phase <= current) return;
  throw_error(Errc::invalid_argument, name,
              "phase " + std::to_string(phase) + " has not begun; arrive in phase " +
                  std::to_string(current) + " first");
}

void throw_duplicate_member(std::string_view name, std::string_view member) {
  throw_error(Errc::invalid_argument, name,
              "the member " + quote(member) + " would be expected twice; give each member a name of its own");
}

void throw_nothing_to_claim(std::string_view name, Kind kind, std::string_view label,
                            const std::vector<std::string>& missing) {
  if (!missing.empty()) {
    throw_error(Errc::nothing_to_claim, name,
                (label.empty() ? "no anonymous member" : "no member " + quote(label)) +
                    " is expected; give one of these names as the label: " + to_string(missing));
  }
  throw_error(Errc::nothing_to_claim, name,
              kind == Kind::barrier
                  ? "every party has joined already, and a place that was left in good order is not taken "
                    "again; make it with more "
                    "parties, or let all members of the last run end first"
                  : "no added unit is left to claim; add one first, or use go or start, which need none");
}

void throw_cancelled(std::string_view name) {
  throw_error(Errc::cancelled, name, "the wait was cancelled by its stop token; wait again if need be");
}

}  // namespace shm
}  // namespace convene
