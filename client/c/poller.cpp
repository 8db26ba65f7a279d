#include "client/c/arguments.hpp"

using namespace convene;
using namespace convene::c;

namespace {

// Ends one wait: forgets its Pending, and calls back into C.
struct Completion {
  NumberedWaits& waits;
  convene_pending number;
  convene_callback& callback;
  void* context;

  // `fill` puts what the wait has won into the result.
  template <class Fill>
  void complete(const std::exception_ptr& error, Fill fill) const {
    convene_result result{};
    result.pending = number;
    result.code = guarded([&] {
      if (error) std::rethrow_exception(error);
      fill(result);
    });
    const auto forgotten = waits.pending.extract(number);
    callback(context, &result);
  }

  void operator()(const std::exception_ptr& error) const {
    complete(error, [](convene_result& /*result*/) {});
  }
  void operator()(const std::exception_ptr& error, Task task) const {
    complete(error, [&](convene_result& result) {
      result.task = new convene_task([&] { return std::move(task); });
    });
  }
  void operator()(const std::exception_ptr& error, Permit permit) const {
    complete(error, [&](convene_result& result) {
      result.permit = new convene_permit([&] { return std::move(permit); });
    });
  }
};

// `begin` takes the Poller, the Completion, the PollOptions and the peers, and returns the Pending.
template <class Begin>
int begin_wait(convene_poller* poller, const convene_wait_options* options, convene_callback* callback,
               void* context, convene_pending* pending, Begin begin) {
  return guarded([&] {
    give(pending, 0);
    NumberedWaits& waits = value_of(poller);
    const HowToWait how = read_options(options);
    const Completion completion{waits, ++waits.last, required(callback, "the callback"), context};
    const PollOptions poll{.fail_fast = how.fail_fast,
                           .stop = how.stop,
                           .keep_going = how.keep_going,
                           .timeout = how.timeout,
                           .until_failure = how.until_failure,
                           .cancelled = how.cancelled};
    waits.pending.emplace(completion.number, begin(waits.poller, completion, poll, how.peers));
    give(pending, completion.number);
  });
}

}  // namespace

int convene_poller_create(convene_poller** poller) {
  return hand_out(poller, [] { return NumberedWaits{}; });
}

int convene_poller_close(convene_poller* poller) { return close_handle(poller); }

int convene_poller_fd(convene_poller* poller, int* fd) {
  return guarded([&] {
    int& descriptor = output(fd) = -1;
    descriptor = value_of(poller).poller.fd();
  });
}

int convene_poller_dispatch(convene_poller* poller, size_t* count) {
  return guarded([&] { give(count, value_of(poller).poller.dispatch()); });
}

int convene_poller_cancel(convene_poller* poller, convene_pending pending) {
  return guarded([&] { value_of(poller).pending.erase(pending); });
}

int convene_poller_wait_group(convene_poller* poller, convene_group* group, const convene_wait_options* how,
                              convene_callback* callback, void* context, convene_pending* pending) {
  return begin_wait(poller, how, callback, context, pending, [&](Poller& own, auto done, auto& poll, auto) {
    return own.wait(value_of(group), done, poll);
  });
}

int convene_poller_start(convene_poller* poller, convene_group* group, const char* label,
                         const convene_wait_options* how, convene_callback* callback, void* context,
                         convene_pending* pending) {
  return begin_wait(poller, how, callback, context, pending, [&](Poller& own, auto done, auto& poll, auto) {
    return own.start(value_of(group), text(label), done, poll);
  });
}

int convene_poller_claim(convene_poller* poller, convene_group* group, const char* label,
                         const convene_wait_options* how, convene_callback* callback, void* context,
                         convene_pending* pending) {
  return begin_wait(poller, how, callback, context, pending, [&](Poller& own, auto done, auto& poll, auto) {
    return own.claim(value_of(group), text(label), done, poll);
  });
}

int convene_poller_acquire(convene_poller* poller, convene_semaphore* semaphore, const char* label,
                           const convene_wait_options* how, convene_callback* callback, void* context,
                           convene_pending* pending) {
  return convene_poller_acquire_slots(poller, semaphore, 1, label, how, callback, context, pending);
}

int convene_poller_acquire_slots(convene_poller* poller, convene_semaphore* semaphore, int64_t slots,
                                 const char* label, const convene_wait_options* how,
                                 convene_callback* callback, void* context, convene_pending* pending) {
  return begin_wait(poller, how, callback, context, pending, [&](Poller& own, auto done, auto& poll, auto) {
    return own.acquire(value_of(semaphore), slots, text(label), done, poll);
  });
}

int convene_poller_arrive_and_wait(convene_poller* poller, convene_member* member,
                                   const convene_wait_options* how, convene_callback* callback, void* context,
                                   convene_pending* pending) {
  return begin_wait(poller, how, callback, context, pending,
                    [&](Poller& own, Completion done, auto& poll, auto) {
                      Membership& membership = idle_membership(member);
                      // A cancelled wait destroys its callback, and this with it.
                      const auto in_use = std::make_shared<char>();
                      membership.pending_wait = in_use;
                      const auto on_phase = [done, in_use, &membership](const std::exception_ptr& error,
                                                                        std::uint64_t phase) {
                        membership.pending_wait.reset();
                        done.complete(error, [&](convene_result& result) { result.phase = phase; });
                      };
                      return own.arrive_and_wait(membership.member, on_phase, poll);
                    });
}

int convene_poller_lock_mutex(convene_poller* poller, convene_mutex* mutex, const convene_wait_options* how,
                              convene_callback* callback, void* context, convene_pending* pending) {
  return begin_wait(poller, how, callback, context, pending, [&](Poller& own, auto done, auto& poll, auto) {
    return own.lock(value_of(mutex), done, poll);
  });
}

int convene_poller_lock_shared(convene_poller* poller, convene_shared* shared,
                               const convene_wait_options* how, convene_callback* callback, void* context,
                               convene_pending* pending) {
  return begin_wait(
      poller, how, callback, context, pending, [&](Poller& own, Completion done, auto& poll, auto) {
        LockableValue& wanted = value_of(shared);
        const auto on_lock = [done, &wanted](const std::exception_ptr& error,
                                             std::optional<SharedBytes::Guard> guard) {
          done.complete(
              error, [&](convene_result& result) { result.value = wanted.hold(std::move(guard.value())); });
        };
        return own.lock(wanted.shared(), on_lock, poll);
      });
}

int convene_poller_wait_cond(convene_poller* poller, convene_cond* cond, const convene_wait_options* how,
                             convene_callback* callback, void* context, convene_pending* pending) {
  return begin_wait(poller, how, callback, context, pending,
                    [&](Poller& own, auto done, auto& poll, auto peers) {
                      return peers != nullptr ? own.wait(value_of(cond), *peers, done, poll)
                                              : own.wait(value_of(cond), done, poll);
                    });
}

int convene_poller_put(convene_poller* poller, convene_queue* queue, const void* data, size_t length,
                       const convene_wait_options* how, convene_callback* callback, void* context,
                       convene_pending* pending) {
  return begin_wait(poller, how, callback, context, pending, [&](Poller& own, auto done, auto& poll, auto) {
    return own.put(value_of(queue), bytes(data, length), done, poll);
  });
}

int convene_poller_take(convene_poller* poller, convene_queue* queue, const char* label,
                        const convene_wait_options* how, convene_callback* callback, void* context,
                        convene_pending* pending) {
  return begin_wait(poller, how, callback, context, pending,
                    [&](Poller& own, Completion done, auto& poll, auto peers) {
                      const auto on_item = [done, name = value_of(queue).name()](
                                               const std::exception_ptr& error, std::optional<Item> item) {
                        done.complete(error, [&](convene_result& result) {
                          if (!item) throw_finished(name);
                          result.item = new convene_item([&] { return std::move(*item); });
                        });
                      };
                      return own.take(value_of(queue), text(label), on_item, poll, peers);
                    });
}

int convene_poller_wait_queue(convene_poller* poller, convene_queue* queue, const convene_wait_options* how,
                              convene_callback* callback, void* context, convene_pending* pending) {
  return begin_wait(poller, how, callback, context, pending, [&](Poller& own, auto done, auto& poll, auto) {
    return own.wait(value_of(queue), done, poll);
  });
}
