#include "client/c/arguments.hpp"
#include "shm/base/text.hpp"

using namespace convene;
using namespace convene::c;

int convene_mutex_create(const char* name, const convene_options* options, convene_mutex** mutex) {
  return hand_out(mutex, [&] { return Mutex::create(text(name), read_options(options)); });
}

int convene_mutex_open_or_create(const char* name, const convene_options* options, convene_mutex** mutex) {
  return hand_out(mutex, [&] { return Mutex::open_or_create(text(name), read_options(options)); });
}

int convene_mutex_open(const char* name, const convene_options* options, convene_mutex** mutex) {
  return hand_out(mutex, [&] { return Mutex::open(text(name), read_options(options)); });
}

int convene_mutex_close(convene_mutex* mutex) { return close_handle(mutex); }

int convene_mutex_lock(convene_mutex* mutex, const convene_wait_options* how) {
  return guarded([&] {
    const Mutex& wanted = value_of(mutex);
    if (how == nullptr) return wanted.lock(), 0;
    const HowToWait wait = read_options(how);
    return wanted.try_lock_for(wait.timeout, wait.stop) ? 0 : record_refusal(wanted, wait);
  });
}

int convene_mutex_unlock(convene_mutex* mutex) {
  return guarded([&] { value_of(mutex).unlock(); });
}

int convene_mutex_repair(convene_mutex* mutex, convene_work* mend, void* context, int* repaired) {
  return guarded([&] {
    give(repaired, 0);
    const Mutex& damaged = value_of(mutex);
    required(mend, "the function that mends");
    give(repaired, damaged.repair([&] {
      if (const char* reason = mend(context)) {
        shm::throw_error(Errc::owner_died, damaged.name(),
                         "the repair failed: " + printable(reason) + "; repair it again");
      }
    }));
  });
}
