#include <convene/queue.hpp>

#include "client/local/access.hpp"
#include "client/local/opening.hpp"
#include "shm/base/client_support.hpp"
#include "shm/kinds/queue/waits.hpp"
#include "shm/objects/lifetime.hpp"

namespace convene {
namespace {

using detail::object_of;
using detail::Opening;
using ItemStage = shm::queue::Stage;

std::shared_ptr<shm::Object> open_queue(Opening how, std::string_view name, const Options& options) {
  auto object = detail::open_object(how, name, shm::queue::Queue::blueprint(name, options), options);
  static_cast<shm::queue::Queue&>(*object).check_options(options);
  return object;
}

void end_item(detail::ObjectPtr& of_item, shm::u32 process, shm::u32 slot, ItemStage how,
              std::string_view reason) {
  const detail::ObjectPtr queue = std::move(of_item);
  if (queue && process == shm::this_process()) static_cast<shm::queue::Queue&>(*queue).end(slot, how, reason);
}

}  // namespace

Item& Item::operator=(Item&& other) noexcept {
  detail::move_assign(*this, other);
  return *this;
}

void Item::done() { end_item(queue_, process_, slot_, ItemStage::done, {}); }
void Item::fail(std::string_view reason) { end_item(queue_, process_, slot_, ItemStage::failed, reason); }
void Item::retry() { end_item(queue_, process_, slot_, ItemStage::retried, {}); }
void Item::lose(std::string_view reason) { end_item(queue_, process_, slot_, ItemStage::taken, reason); }
void Item::abandon() noexcept { detail::end_quietly(*this, detail::abandon_reason()); }

Queue Queue::create(std::string_view name, const Options& options) {
  return Queue(open_queue(Opening::create, name, options));
}

Queue Queue::open_or_create(std::string_view name, const Options& options) {
  return Queue(open_queue(Opening::open_or_create, name, options));
}

Queue Queue::open(std::string_view name, const Options& options) {
  return Queue(open_queue(Opening::open, name, options));
}

// Removes that very object, and not its name, under which another caller may have made the next one already.
Queue Queue::open_afresh(std::string_view name, const Options& options) {
  try {
    const Queue found = open(name, {.directory = options.directory});
    if (found.finished()) shm::remove(*found.object());
  } catch (const Error& error) {
    if (error.errc() != Errc::not_found && error.errc() != Errc::removed) throw;
  }
  return open_or_create(name, options);
}

bool Queue::put_by(std::string_view data, detail::Deadline deadline, const std::stop_token& stop) const {
  auto& queue = object_of<shm::queue::Queue>(*this);
  return queue.try_put_small(data) || shm::queue::PutWait(queue, data).run(deadline, stop);
}

void Queue::close() const { object_of<shm::queue::Queue>(*this).close(); }

std::optional<Item> Queue::take_by(std::string_view label, detail::Deadline deadline,
                                   const TakeOptions& how) const {
  auto& queue = object_of<shm::queue::Queue>(*this);
  queue.look_for_dead_holders();
  shm::queue::Taken taken;
  if (queue.try_take(label, taken) != shm::queue::Outcome::over) {
    shm::queue::TakeWait wait(queue, label,
                              how.peers != nullptr ? &object_of<shm::Group>(*how.peers) : nullptr);
    if (wait.run(deadline, how.stop)) taken = wait.result();
  }
  return detail::Access::item(object(), taken);
}

bool Queue::finished() const {
  object()->check_file_lately();
  return object_of<shm::queue::Queue>(*this).is_finished();
}

bool Queue::wait_by(detail::Deadline deadline, const WaitOptions& how) const {
  shm::queue::DrainWait wait(object_of<shm::queue::Queue>(*this), how.fail_fast);
  if (!wait.run(deadline, how.stop)) return false;
  wait.conclude();
  return true;
}

std::int64_t Queue::capacity() const { return object()->shape().size; }

std::int64_t Queue::attempts() const { return object_of<shm::queue::Queue>(*this).attempts(); }

}  // namespace convene
