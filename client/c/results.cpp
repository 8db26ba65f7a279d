#include "client/c/results.hpp"

#include "client/c/handles.hpp"

namespace convene::c {
namespace {

struct ItemExtra {
  std::uint64_t id;
  const char* text;
};

struct FailureExtra {
  std::int64_t time_ns;
  ItemExtra item;
};

struct HolderExtra {
  const std::int64_t* slots;
  std::size_t length;
  ItemExtra item;
};

struct StatusExtra {
  std::int64_t replace_within_ns;
  convene_failures vacancies;
  const char* const* waiter_labels;
  convene_queue_status queue;
};

// For a failure or a holder.
template <class Extra, class Worker>
int read_item(const Worker* worker, uint64_t* id, const char** text) {
  return read_into(text, [&] {
    const ItemExtra item = Storage::extra_of<Extra>(required(worker, "the struct").text).item;
    output(id) = item.id;
    return item.text;
  });
}

StatusExtra extra_of(const convene_status* status) {
  return Storage::extra_of<StatusExtra>(required(status, "the status").name);
}

}  // namespace

static_assert(CONVENE_KIND_GROUP == static_cast<int>(Kind::wait_group));
static_assert(CONVENE_KIND_QUEUE == static_cast<int>(Kind::queue));

const char* const* convert(const std::vector<std::string>& names, Storage& storage) {
  return storage.keep(names, [&](const std::string& name) { return storage.keep(name); });
}

convene_failures convert(const std::vector<Failure>& failures, std::int64_t count, Storage& storage) {
  const auto convert_one = [&](const Failure& failure) {
    const FailureExtra extra{std::chrono::nanoseconds(failure.time.time_since_epoch()).count(),
                             {failure.item_id, storage.keep(failure.item)}};
    return convene_failure{.pid = failure.pid,
                           .lost = failure.lost,
                           .label = storage.keep(failure.label),
                           .reason = storage.keep(failure.reason),
                           .address = storage.keep(failure.address),
                           .text = storage.keep_with(to_string(failure), extra)};
  };
  return {.items = storage.keep(failures, convert_one), .length = failures.size(), .count = count};
}

convene_status convert(const Status& status, Storage& storage) {
  const auto convert_holder = [&](const Holder& holder) {
    const HolderExtra extra{storage.keep(holder.slots, [](std::int64_t slot) { return slot; }),
                            holder.slots.size(),
                            {holder.item_id, storage.keep(holder.item)}};
    return convene_holder{.pid = holder.pid,
                          .label = storage.keep(holder.label),
                          .address = storage.keep(holder.address),
                          .text = storage.keep_with(to_string(holder), extra),
                          .tasks = holder.tasks,
                          .since = holder.since.time_since_epoch().count(),
                          .slot = holder.slot,
                          .fingerprint = holder.fingerprint};
  };
  const auto convert_waiter = [](const Waiter& waiter) {
    return convene_waiter{.pid = waiter.pid,
                          .daemon = waiter.daemon,
                          .since = waiter.since.time_since_epoch().count(),
                          .fingerprint = waiter.fingerprint};
  };
  const StatusExtra extra{
      .replace_within_ns = status.replace_within.count(),
      .vacancies = convert(status.vacancies, std::ssize(status.vacancies), storage),
      .waiter_labels =
          storage.keep(status.waiting, [&](const Waiter& waiter) { return storage.keep(waiter.label); }),
      .queue = {status.ended, status.bytes, status.attempts, status.closed, convert(status.next, storage),
                status.next.size()}};
  return {.name = storage.keep_with(status.name, extra),
          .kind = static_cast<int>(status.kind),
          .count = status.count,
          .unclaimed = status.unclaimed,
          .waiters = status.waiters,
          .linger_ns = status.linger.count(),
          .size = status.size,
          .phase = status.phase,
          .failures = convert(status.failures, status.failure_count, storage),
          .holders = storage.keep(status.holders, convert_holder),
          .holders_length = status.holders.size(),
          .waiting = storage.keep(status.waiting, convert_waiter),
          .waiting_length = status.waiting.size(),
          .missing = convert(status.missing, storage),
          .missing_length = status.missing.size()};
}

}  // namespace convene::c

using namespace convene;
using namespace convene::c;

int convene_failure_time(const convene_failure* failure, int64_t* time_ns) {
  return read_into(time_ns, [&] {
    return Storage::extra_of<FailureExtra>(required(failure, "the failure").text).time_ns;
  });
}

int convene_holder_slots(const convene_holder* holder, const int64_t** slots, size_t* length) {
  return read_into(slots, [&] {
    std::size_t& count = output(length);
    const auto extra = Storage::extra_of<HolderExtra>(required(holder, "the holder").text);
    count = extra.length;
    return extra.slots;
  });
}

int convene_status_replace_within(const convene_status* status, int64_t* replace_within_ns) {
  return read_into(replace_within_ns, [&] { return extra_of(status).replace_within_ns; });
}

int convene_status_vacancies(const convene_status* status, convene_failures* vacancies) {
  return read_into(vacancies, [&] { return extra_of(status).vacancies; });
}

int convene_status_waiter_label(const convene_status* status, size_t index, const char** label) {
  return read_into(label, [&] {
    const StatusExtra extra = extra_of(status);
    if (index >= status->waiting_length)
      throw Error(Errc::invalid_argument, "there is no waiter at that index; stay below waiting_length");
    return extra.waiter_labels[index];
  });
}

int convene_failure_item(const convene_failure* failure, uint64_t* id, const char** text) {
  return read_item<FailureExtra>(failure, id, text);
}

int convene_holder_item(const convene_holder* holder, uint64_t* id, const char** text) {
  return read_item<HolderExtra>(holder, id, text);
}

int convene_status_queue(const convene_status* status, convene_queue_status* queue) {
  return read_into(queue, [&] { return extra_of(status).queue; });
}
