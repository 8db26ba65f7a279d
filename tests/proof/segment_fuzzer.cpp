// Takes its input as the start of a segment, and does all to it that a reader, the daemon or a user would,
// short of blocking. Any convene::Error is a right answer. A crash, a hang or another exception is a fault.

#include <boost/crc.hpp>
#include <cstring>
#include <filesystem>
#include <functional>

#include "shm/kinds/barrier.hpp"
#include "shm/kinds/cond_wait.hpp"
#include "shm/kinds/group.hpp"
#include "shm/kinds/mutex_lock.hpp"
#include "shm/kinds/queue/waits.hpp"
#include "shm/kinds/room_wait.hpp"
#include "shm/kinds/semaphore.hpp"
#include "shm/kinds/value_lock.hpp"
#include "shm/objects/lifetime.hpp"
#include "shm/wait/sleeper.hpp"
#include "tests/proof/segment_file.hpp"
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
    Identity summed = identity;
    summed.checksum = 0;
    summed.format = first_format;
    boost::crc_32_type crc;
    crc.process_bytes(&summed, sizeof summed);
    identity.checksum = crc.checksum();
    std::memcpy(bytes.data(), &identity, sizeof identity);
  }
  std::filesystem::remove(path);
  proof::write_segment_file(path, bytes);
}

// Parks the wait and polls it, as a driver would before it sleeps.
bool is_over(Wait& wait) {
  wait.park();
  return sleep_through(wait, Deadline{}, {});
}

// Takes every slot's cell for a lease, whether it is one or not.
void for_each_lease(const Tasks& tasks, const std::function<void(Lease)>& use) {
  constexpr u32 most_slots = 8;
  for (u32 number = 1; number <= std::min(tasks.capacity(), most_slots); ++number) {
    use({number, tasks.slot(number).cell.stamp()});
  }
}

void use_tasks(Tasks& tasks) {
  const auto begin = [&](const NewTask& task, const std::function<void(const Effect&)>& end) {
    std::optional<Effect> begun;
    RoomWait wait(tasks, [&](u64 place) { return (begun = tasks.try_begin(task, {}, place)).has_value(); });
    if (is_over(wait)) end(*begun);
  };
  attempt({
      [&] {
        begin({Source::claim, "label"}, [&](const Effect& task) { tasks.done(task.slot); });
      },
      [&] { begin({}, [&](const Effect& task) { tasks.fail(task.slot, "reason"); }); },
      [&] {
        RoomWait ahead(tasks, [](u64) { return false; });
        ahead.park();
        begin({}, [&](const Effect& task) { tasks.done(task.slot); });
      },
      [&] {
        for_each_lease(tasks, [&](Lease lease) {
          if (!tasks.renew(lease) || !tasks.finish(lease, std::nullopt)) tasks.recover_lease(lease);
        });
      },
      [&] { tasks.extend_leases(); },
      [&] {
        begin({.label = "label", .lease = {{"address", forever}}},
              [&](const Effect& task) { static_cast<void>(tasks.finish(task.lease(), "reason")); });
      },
  });
}

void use_group(Group& group) {
  attempt({
      [&] { static_cast<void>(group.try_add(1)); },
      [&] { group.expect("label"); },
      [&] {
        if (const auto begun = group.try_begin({.label = "db"})) group.withdraw(*begun);
      },
      [&] { use_tasks(group); },
      [&] {
        const Watcher watcher(group);
        GroupWait wait(group, {});
        if (is_over(wait) && wait.failed()) throw wait.report();
      },
      [&] { static_cast<void>(read_failures(group, group.clear())); },
  });
}

void use_barrier(Barrier& barrier) {
  const u64 phase = barrier.status().phase;
  attempt({
      [&] { for_each_lease(barrier, [&](Lease lease) { static_cast<void>(barrier.arrive(lease, phase)); }); },
      [&] { barrier.arrive(1, phase + 1); },
      [&] {
        BarrierWait wait(barrier, phase + 1);
        if (is_over(wait) && wait.failed()) throw wait.report();
      },
      [&] { use_tasks(barrier); },
  });
}

void use_semaphore(Semaphore& semaphore) {
  attempt({
      [&] { use_tasks(semaphore); },
      [&] {
        if (const auto permit = semaphore.try_begin({.label = "label"})) semaphore.release(permit->slot);
        if (const auto permit = semaphore.try_reacquire("label")) semaphore.release(permit->slot);
      },
      [&] { semaphore.resize(70); },
      [&] {
        const auto permit = semaphore.try_begin({.units = 66});
        if (permit && !semaphore.numbers_in(permit->slot).empty()) semaphore.release(permit->slot);
      },
  });
}

void use_cond(CondQueue& queue) {
  attempt({
      [&] { queue.signal(); },
      [&] {
        CondWait wait(queue);
        queue.signal();
        static_cast<void>(is_over(wait));
      },
      [&] { queue.broadcast(); },
  });
}

void use_mutex(MutexLock& mutex) {
  LockWait wait(mutex, MutexLock::mode);
  if (!is_over(wait)) return;
  mutex.adopt();
  mutex.unlock();
}

void use_value(ValueLock& value) {
  for (const bool commit : {false, true}) {
    if (value.lock(Clock::now(), nullptr)) value.unlock(commit);
  }
}

void use_queue(queue::Queue& items) {
  using queue::Stage;
  const auto put = [&](std::size_t length) {
    const std::string item(length, 'x');
    queue::PutWait wait(items, item);
    static_cast<void>(is_over(wait));
  };
  const auto take = [&](Stage how) {
    queue::TakeWait wait(items, "label", nullptr);
    if (!is_over(wait) || wait.result().slot == 0) return;
    static_cast<void>(queue::summary_of(wait.result().data));
    items.end(wait.result().slot, how, "reason");
  };
  attempt({
      [&] { put(3); },
      [&] { put(9000); },
      [&] { take(Stage::retried); },
      [&] { take(Stage::failed); },
      [&] {
        for (int item = 0; item < 8; ++item) put(8000), take(Stage::done);
      },
      [&] { items.close(); },
      [&] {
        queue::DrainWait wait(items, true);
        if (is_over(wait)) wait.conclude();
      },
  });
}

void use(Object& object) {
  const auto look = [&] {
    for (const Failure& failure : object.status().failures) static_cast<void>(to_string(failure));
  };
  const auto act = [&] {
    switch (object.kind()) {
      case Kind::wait_group:
        return use_group(as<Group>(object));
      case Kind::cond:
        return use_cond(as<CondQueue>(object));
      case Kind::mutex:
        return use_mutex(as<MutexLock>(object));
      case Kind::shared:
        return use_value(as<ValueLock>(object));
      case Kind::barrier:
        return use_barrier(as<Barrier>(object));
      case Kind::semaphore:
        return use_semaphore(as<Semaphore>(object));
      case Kind::queue:
        return use_queue(as<queue::Queue>(object));
    }
  };
  attempt({[&] { object.recover_suspects(); }, look, act, [&] { object.recover(Search::everyone); }, look});
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  static const test::TempDir scratch;
  static const Directory directory = Directory::find({});
  write_segment(scratch / "segment", {data, size});
  attempt({[] { static_cast<void>(maintain(directory, "segment")); }});
  write_segment(scratch / "segment", {data, size});
  attempt({
      [] { use(*open(directory, "segment", Object::Role::user)); },
      [] { remove(*open(directory, "segment", Object::Role::visitor)); },
  });
  return 0;
}

}  // namespace convene::shm
