#include "client/cli/output/json.hpp"

#include <convene/options.hpp>
#include <nlohmann/json.hpp>

namespace convene::cli {
namespace {

using Json = nlohmann::ordered_json;

Json unix_time(std::chrono::sys_seconds time) {
  return time == std::chrono::sys_seconds{} ? Json() : Json(time.time_since_epoch().count());
}

Json seconds_or_null(std::chrono::nanoseconds length) {
  return length == forever ? Json() : Json(std::chrono::duration<double>(length).count());
}

// For a Failure or a Holder.
template <class Worker>
void add_item(Json& object, const Worker& worker) {
  if (worker.item_id != 0) object["item"] = {{"id", worker.item_id}, {"text", worker.item}};
}

Json encode(const std::vector<Failure>& failures) {
  Json all = Json::array();
  for (const Failure& failure : failures) {
    const std::chrono::nanoseconds time = failure.time.time_since_epoch();
    all.push_back({{"pid", failure.pid},
                   {"label", failure.label},
                   {"reason", failure.reason},
                   {"lost", failure.lost},
                   {"address", failure.address},
                   {"time", time.count() == 0 ? Json() : seconds_or_null(time)}});
    add_item(all.back(), failure);
  }
  return all;
}

// ASCII, so that no label can steer a terminal.
std::string encode(const Status& status, const Survey& survey) {
  Json holders = Json::array();
  for (const Holder& holder : status.holders) {
    const ProcessInfo process = survey.processes.describe(holder);
    holders.push_back({{"pid", holder.pid},
                       {"label", holder.label},
                       {"tasks", holder.tasks},
                       {"address", holder.address},
                       {"since", unix_time(holder.since)},
                       {"slot", holder.slot < 0 ? Json() : Json(holder.slot)},
                       {"slots", holder.slots},
                       {"command", process.command.empty() ? Json() : Json(process.command)},
                       {"stopped", process.stopped}});
    add_item(holders.back(), holder);
  }
  Json waiting = Json::array();
  for (const Waiter& waiter : status.waiting) {
    waiting.push_back({{"pid", waiter.pid},
                       {"label", waiter.label},
                       {"since", unix_time(waiter.since)},
                       {"daemon", waiter.daemon},
                       {"deadlocked", survey.is_circular(status, waiter)}});
  }
  Json object{{"name", status.name},
              {"kind", to_string(status.kind)},
              {"count", status.count},
              {"unclaimed", status.unclaimed},
              {"waiters", status.waiters},
              {"failure_count", status.failure_count},
              {"linger", seconds_or_null(status.linger)},
              {"size", status.size == 0 ? Json() : Json(status.size)},
              {"phase", status.kind == Kind::barrier ? Json(status.phase) : Json()},
              {"missing", status.missing},
              {"holders", std::move(holders)},
              {"waiting", std::move(waiting)},
              {"failures", encode(status.failures)},
              {"replace_within", seconds_or_null(status.replace_within)},
              {"vacancies", encode(status.vacancies)}};
  if (status.attempts != 0) {
    object["queue"] = {{"ended", status.ended},
                       {"bytes", status.bytes},
                       {"attempts", status.attempts},
                       {"closed", status.closed},
                       {"next", status.next}};
  }
  return object.dump(-1, ' ', true, Json::error_handler_t::replace);
}

}  // namespace

std::string to_json(const Status& status, const Survey& survey) { return encode(status, survey) + "\n"; }

// One object at a time, since a tree of them all would take many times the memory of their text.
std::string to_json(const std::vector<Status>& all, const Survey& survey) {
  std::string text = "[";
  for (const Status& status : all) text.append(text.size() > 1 ? "," : "").append(encode(status, survey));
  return text + "]\n";
}

}  // namespace convene::cli
