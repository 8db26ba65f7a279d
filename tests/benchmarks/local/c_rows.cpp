// What the C API adds to the quickest calls. Each row has a twin that makes the same two calls in C++.

#include <convene/convene.h>

#include <convene/convene.hpp>
#include <stdexcept>

#include "tests/benchmarks/local/trial.hpp"

namespace convene::bench {
namespace {

void check_code(int code) {
  if (code != 0) throw std::runtime_error(convene_error_message());
}

// `create` makes the object "twin" for C++, and `open` opens it for C.
template <class Create, class InCpp, class Open, class CHandle, class InC>
void enter_twins(const std::string& row, Create create, InCpp in_cpp, Open open, int (*close)(CHandle*),
                 InC in_c) {
  enter(row + ", from C++", "convene", [=] {
    const auto object = create();
    return run_alone([&] { in_cpp(object); });
  });
  enter(row + ", from C", "convene", [=] {
    const auto object = create();
    CHandle* handle = nullptr;
    check_code(open("twin", nullptr, &handle));
    const Cost cost = run_alone([&] { in_c(handle); });
    close(handle);
    return cost;
  });
}

}  // namespace

void enter_c_rows() {
  const auto create_group = [] { return WaitGroup::create("twin"); };
  enter_twins(
      "add + done", create_group,
      [](const WaitGroup& group) {
        group.add(1);
        group.done();
      },
      convene_group_open, convene_group_close,
      [](convene_group* group) {
        check_code(convene_group_add(group, 1));
        check_code(convene_group_done(group));
      });
  enter_twins(
      "start + done", create_group, [](const WaitGroup& group) { group.start().done(); }, convene_group_open,
      convene_group_close,
      [](convene_group* group) {
        convene_task* task = nullptr;
        check_code(convene_group_start(group, nullptr, &task));
        check_code(convene_task_done(task));
      });
  enter_twins(
      "acquire + release", [] { return Semaphore::create("twin", 1); },
      [](const Semaphore& semaphore) { semaphore.acquire().release(); }, convene_semaphore_open,
      convene_semaphore_close,
      [](convene_semaphore* semaphore) {
        convene_permit* permit = nullptr;
        check_code(convene_semaphore_acquire(semaphore, nullptr, nullptr, &permit));
        check_code(convene_permit_release(permit));
      });
  enter_twins(
      "lock + unlock", [] { return Mutex::create("twin"); },
      [](const Mutex& mutex) {
        mutex.lock();
        mutex.unlock();
      },
      convene_mutex_open, convene_mutex_close,
      [](convene_mutex* mutex) {
        check_code(convene_mutex_lock(mutex, nullptr));
        check_code(convene_mutex_unlock(mutex));
      });
  enter_twins(
      "lock + commit", [] { return Shared<int>::create("twin"); },
      [](const Shared<int>& shared) { ++*shared.lock(); },
      [](const char* name, const convene_options* options, convene_shared** shared) {
        return convene_shared_open(name, sizeof(int), alignof(int), options, shared);
      },
      convene_shared_close,
      [](convene_shared* shared) {
        void* value = nullptr;
        check_code(convene_shared_lock(shared, nullptr, &value));
        ++*static_cast<int*>(value);
        check_code(convene_shared_commit(shared));
      });
}

}  // namespace convene::bench
