#include "client/c/arguments.hpp"

using namespace convene;
using namespace convene::c;

int convene_shared_create(const char* name, size_t size, size_t alignment, const void* initial,
                          const convene_options* options, convene_shared** shared) {
  return hand_out(shared, [&] {
    return SharedBytes::create(text(name), {size, alignment}, initial, read_options(options));
  });
}

int convene_shared_open_or_create(const char* name, size_t size, size_t alignment, const void* initial,
                                  const convene_options* options, convene_shared** shared) {
  return hand_out(shared, [&] {
    return SharedBytes::open_or_create(text(name), {size, alignment}, initial, read_options(options));
  });
}

int convene_shared_open(const char* name, size_t size, size_t alignment, const convene_options* options,
                        convene_shared** shared) {
  return hand_out(shared, [&] {
    return SharedBytes::open(text(name), {size, alignment}, read_options(options));
  });
}

int convene_shared_close(convene_shared* shared) { return close_handle(shared); }

int convene_shared_lock(convene_shared* shared, const convene_wait_options* how, void** value) {
  return guarded([&] {
    void*& address = output(value);
    LockableValue& wanted = value_of(shared);
    if (how == nullptr) return address = wanted.lock(), 0;
    const HowToWait wait = read_options(how);
    auto guard = wanted.shared().try_lock_for(wait.timeout, wait.stop);
    if (!guard) return record_refusal(wanted.shared(), wait);
    address = wanted.hold(std::move(*guard));
    return 0;
  });
}

int convene_shared_commit(convene_shared* shared) {
  return guarded([&] { value_of(shared).unlock(); });
}

int convene_shared_rollback(convene_shared* shared) {
  return guarded([&] { value_of(shared).rollback(); });
}
