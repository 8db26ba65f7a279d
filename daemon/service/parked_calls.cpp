#include "daemon/service/parked_calls.hpp"

#include "daemon/service/blocking_call.hpp"
#include "daemon/service/repeats.hpp"

namespace convene::daemon {
namespace {

// Whether its wait ends by consuming something, so that only one of its attempts may stand in line.
bool takes_one_place(const Call& call) {
  return !call.request_id.empty() && (std::holds_alternative<op::Begin>(call.operation) ||
                                      std::holds_alternative<op::AwaitSignal>(call.operation));
}

}  // namespace

ParkedCalls::ParkedCalls(Scheduler& scheduler) : scheduler_(scheduler) {
  scheduler_.every(receipt_refresh_interval, [this] { refresh_receipts(); });
}

ParkedCalls::Position ParkedCalls::add(const std::string& name, const PendingWait::Place& place,
                                       std::shared_ptr<BlockingCall> call) {
  Name& entry = names_[name];
  const Position position{place, ++arrivals_};
  const auto* begin = std::get_if<op::Begin>(&call->call().operation);
  if (takes_one_place(call->call()) && (begin == nullptr || !begin->only_tries))
    entry.beginning[call->call().request_id] = position;
  entry.calls.emplace(position, std::move(call));
  since_.emplace_hint(since_.end(), position.second, scheduler_.now());
  return position;
}

void ParkedCalls::erase(const std::string& name, const Position& position) {
  Name& entry = names_.at(name);
  entry.beginning.erase(entry.calls.extract(position).mapped()->call().request_id);
  since_.erase(position.second);
}

std::shared_ptr<BlockingCall>* ParkedCalls::earlier_attempt(const Call& call) {
  const auto entry = takes_one_place(call) ? names_.find(call.name) : names_.end();
  if (entry == names_.end() || !entry->second.beginning.contains(call.request_id)) return nullptr;
  auto& earlier = entry->second.calls.at(entry->second.beginning.at(call.request_id));
  return earlier->call().fingerprint == call.fingerprint ? &earlier : nullptr;
}

bool ParkedCalls::changed(const std::string& name) {
  const auto entry = names_.find(name);
  if (entry == names_.end()) return false;
  // Each step starts afresh, so polling that is under way sees this change too.
  if (!std::exchange(entry->second.polling, true))
    scheduler_.in_slices([this, name] { return end_one(name); });
  return true;
}

// Polls the first call of each line, until one ends. If none does, the polling is over.
bool ParkedCalls::end_one(const std::string& name) {
  Name& entry = names_.at(name);
  Deadline poll_again = detail::never;
  for (auto first = entry.calls.begin(); first != entry.calls.end();) {
    const std::optional<Deadline> pending_until = std::shared_ptr(first->second)->poll();
    if (!pending_until) return true;
    poll_again = std::min(poll_again, *pending_until);
    constexpr std::uint64_t last = ~std::uint64_t{0};
    first = entry.calls.upper_bound({{first->first.first.line, {last, last}}, last});
  }
  entry.polling = false;
  scheduler_.cancel(entry.poll_again);
  if (poll_again != detail::never)
    entry.poll_again = scheduler_.at(poll_again, [this, name] { changed(name); });
  if (entry.calls.empty()) names_.erase(name);
  return false;
}

void ParkedCalls::refresh_receipts() {
  std::vector<std::weak_ptr<BlockingCall>> calls;
  calls.reserve(size());
  for (const auto& [name, entry] : names_) {
    for (const auto& [position, call] : entry.calls) calls.push_back(call);
  }
  scheduler_.for_each(std::move(calls), [](const std::weak_ptr<BlockingCall>& parked) {
    if (const std::shared_ptr<BlockingCall> call = parked.lock()) call->refresh_receipt();
  });
}

}  // namespace convene::daemon
