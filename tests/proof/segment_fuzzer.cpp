// Takes its input as the start of a segment, and does all to it that a reader, the daemon or a user would,
// short of blocking. Any convene::Error is a right answer. A crash, a hang or another exception is a fault.

#include <boost/crc.hpp>
#include <cstring>
#include <filesystem>
#include <functional>

#include "shm/kinds/cond_queue.hpp"
#include "shm/kinds/failure_records.hpp"
#include "shm/kinds/group.hpp"
#include "shm/kinds/lock.hpp"
#include "shm/objects/lifetime.hpp"
#include "shm/wait/sleeper.hpp"
#include "tests/support/temp_dir.hpp"

namespace convene::shm {
namespace {

void attempt(std::initializer_list<std::function<void()>> calls) {
  for (const auto& call : calls) {
    try {
      call();
    } catch (const Error&) {
      continue;
    }
  }
}

// Mends the checksum of an input of even length, so that odd identities also get past it.
void write_segment(const std::filesystem::path& path, std::string bytes) {
  Identity identity;
  const bool whole = bytes.size() >= sizeof identity;
  if (whole) std::memcpy(&identity, bytes.data(), sizeof identity);
  if (whole && bytes.size() % 2 == 0) {
    identity.checksum = 0;
    boost::crc_32_type crc;
    crc.process_bytes(&identity, sizeof identity);
    identity.checksum = crc.checksum();
    std::memcpy(bytes.data(), &identity, sizeof identity);
  }
  std::filesystem::remove(path);
  test::write_file(path, bytes);
  if (bytes.size() >= sizeof(Header)) std::filesystem::resize_file(path, Offsets(identity).end_of(max_slots));
}

void use_group(Object& object) {
  Group group(object);
  attempt({
      [&] { static_cast<void>(group.try_add(1)); },
      [&] { group.done(group.begin(Group::Source::claim, "label")); },
      [&] { group.fail(group.begin(Group::Source::start, ""), "reason"); },
      [&] {
        static_cast<void>(group.renew({1, 1}));
      },
      [&] { group.extend_leases(); },
      [&] {
        const Lease lease = group.begin_lease(Group::Source::start, "label", "address", forever);
        static_cast<void>(group.finish(lease, "reason"));
      },
      [&] {
        const Watcher watcher(object);
        const Ticket ticket = group.enter();
        if (group.wait(ticket, {}, Deadline{}) == Group::Verdict::failed) throw group.report(ticket);
      },
      [&] { static_cast<void>(read_failures(object, group.clear())); },
  });
}

void use_cond(Object& object) {
  Line line(object);
  attempt({
      [&] { line.signal(); },
      [&] {
        const std::stop_token no_stop;
        Sleeper sleeper(object, no_stop);
        const u64 ticket = line.join(sleeper.slot());
        line.signal();
        sleeper.wait([&] { return line.is_called(sleeper.slot()); }, ticket, Deadline{});
        if (!line.withdraw(sleeper.slot(), object.seat())) line.pass_on(sleeper.slot(), object.seat());
      },
      [&] { line.broadcast(); },
  });
}

void use_lock(Object& object) {
  Lock lock(object);
  for (const Lock::Mode mode : {Lock::Mode::refuse_dirty, Lock::Mode::keep_dirty}) {
    attempt({[&] {
      if (!lock.acquire(mode, Clock::now())) return;
      std::memcpy(object.value(), object.backup(), object.identity().value_size);
      lock.release(Lock::clean);
    }});
  }
}

void use(Object& object) {
  const auto look = [&] {
    for (const Failure& failure : describe(object).failures) static_cast<void>(to_string(failure));
  };
  const auto act = [&] {
    if (object.kind() == Kind::wait_group) return use_group(object);
    object.kind() == Kind::cond ? use_cond(object) : use_lock(object);
  };
  attempt({look, act, [&] { recover(object, Search::everyone); }, look});
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  static const test::TempDir scratch;
  static const Directory directory = Directory::find({});
  write_segment(scratch / "segment", {data, size});
  attempt({[] { static_cast<void>(tend(directory, "segment")); }});
  write_segment(scratch / "segment", {data, size});
  attempt({
      [] { use(*open(directory, "segment", Object::Role::member)); },
      [] { remove(*open(directory, "segment", Object::Role::visitor)); },
  });
  return 0;
}

}  // namespace convene::shm
