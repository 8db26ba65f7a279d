#include "client/c/arguments.hpp"
#include "shm/base/text.hpp"

using namespace convene;
using namespace convene::c;

void convene::c::throw_finished(std::string_view queue) {
  shm::throw_error(Errc::closed, queue, "it is closed, and every item has ended; stop taking");
}

int convene_queue_create(const char* name, const convene_options* options, convene_queue** queue) {
  return hand_out(queue, [&] { return Queue::create(text(name), read_options(options)); });
}

int convene_queue_open_or_create(const char* name, const convene_options* options, convene_queue** queue) {
  return hand_out(queue, [&] { return Queue::open_or_create(text(name), read_options(options)); });
}

int convene_queue_open(const char* name, const convene_options* options, convene_queue** queue) {
  return hand_out(queue, [&] { return Queue::open(text(name), read_options(options)); });
}

int convene_queue_close(convene_queue* queue) { return close_handle(queue); }

int convene_queue_put(convene_queue* queue, const void* data, size_t length,
                      const convene_wait_options* how) {
  return guarded([&] {
    if (how == nullptr) return value_of(queue).put(bytes(data, length)), 0;
    const HowToWait wait = read_options(how);
    const bool put = value_of(queue).try_put_for(bytes(data, length), wait.timeout, wait.stop);
    return put ? 0 : record_refusal(queue->value, wait);
  });
}

int convene_queue_close_write(convene_queue* queue) {
  return guarded([&] { value_of(queue).close(); });
}

int convene_queue_take(convene_queue* queue, const char* label, const convene_wait_options* how,
                       convene_item** item) {
  return hand_out_in_time(item, queue, how, [&](const Queue& from, const HowToWait& wait) {
    std::optional<Item> taken = from.try_take_for(wait.timeout, text(label), {wait.peers, wait.stop});
    if (!taken && from.finished()) throw_finished(from.name());
    return taken;
  });
}

int convene_queue_wait(convene_queue* queue, const convene_wait_options* how) {
  return guarded([&] {
    const HowToWait wait = read_options(how);
    const bool over =
        value_of(queue).wait_for(wait.timeout, {.fail_fast = wait.fail_fast, .stop = wait.stop});
    return over ? 0 : record_timeout(queue->value, wait);
  });
}

int convene_item_read(convene_item* item, convene_item_view* view) {
  return read_into(view, [&] {
    const Item& held = value_of(item);
    return convene_item_view{held.data().data(), held.data().size(), held.id(), held.attempt()};
  });
}

int convene_item_done(convene_item* item) {
  return finish(item, [](Item& held) { held.done(); });
}

int convene_item_fail(convene_item* item, const char* reason) {
  return finish(item, [&](Item& held) { held.fail(reason_of(reason)); });
}

int convene_item_retry(convene_item* item) {
  return finish(item, [](Item& held) { held.retry(); });
}
