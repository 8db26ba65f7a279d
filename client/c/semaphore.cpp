#include <algorithm>

#include "client/c/arguments.hpp"

using namespace convene;
using namespace convene::c;

int convene_semaphore_create(const char* name, int64_t slots, const convene_options* options,
                             convene_semaphore** semaphore) {
  return hand_out(semaphore, [&] { return Semaphore::create(text(name), slots, read_options(options)); });
}

int convene_semaphore_open_or_create(const char* name, int64_t slots, const convene_options* options,
                                     convene_semaphore** semaphore) {
  return hand_out(semaphore,
                  [&] { return Semaphore::open_or_create(text(name), slots, read_options(options)); });
}

int convene_semaphore_open(const char* name, const convene_options* options, convene_semaphore** semaphore) {
  return hand_out(semaphore, [&] { return Semaphore::open(text(name), read_options(options)); });
}

int convene_semaphore_close(convene_semaphore* semaphore) { return close_handle(semaphore); }

int convene_semaphore_slots(convene_semaphore* semaphore, int64_t* slots) {
  return read_into(slots, [&] { return value_of(semaphore).slots(); });
}

int convene_semaphore_resize(convene_semaphore* semaphore, int64_t slots) {
  return guarded([&] { value_of(semaphore).resize(slots); });
}

int convene_semaphore_acquire(convene_semaphore* semaphore, const char* label,
                              const convene_wait_options* how, convene_permit** permit) {
  if (how == nullptr) return hand_out(permit, [&] { return value_of(semaphore).acquire(text(label)); });
  return convene_semaphore_acquire_slots(semaphore, 1, label, how, permit);
}

int convene_semaphore_acquire_slots(convene_semaphore* semaphore, int64_t slots, const char* label,
                                    const convene_wait_options* how, convene_permit** permit) {
  return hand_out_in_time(permit, semaphore, how, [&](const Semaphore& from, const HowToWait& wait) {
    return from.try_acquire_for(wait.timeout, slots, text(label), wait.stop);
  });
}

int convene_permit_release(convene_permit* permit) {
  return finish(permit, [](Permit& held) { held.release(); });
}

int convene_permit_slot(convene_permit* permit, int64_t* slot) {
  return read_into(slot, [&] { return value_of(permit).slot(); });
}

int convene_permit_slots(convene_permit* permit, int64_t* slots, size_t length) {
  return guarded([&] {
    const std::vector<std::int64_t> held = value_of(permit).slots();
    if (length != held.size()) {
      throw Error(Errc::invalid_argument,
                  "the permit has " + std::to_string(held.size()) + " slots; give that length");
    }
    std::ranges::copy(held, &required(slots, "the place for the slots"));
  });
}

int convene_permit_token(convene_permit* permit, uint64_t* token) {
  return read_into(token, [&] { return value_of(permit).token(); });
}

int convene_permit_check(convene_permit* permit) {
  return guarded([&] { value_of(permit).check(); });
}
