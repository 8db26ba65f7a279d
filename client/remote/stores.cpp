#include "client/remote/stores.hpp"

#include <condition_variable>

#include "client/remote/thread.hpp"
#include "proto/wire.hpp"

namespace convene::remote {

std::optional<AttemptResult> Stores::choose(std::size_t& index, Deadline deadline,
                                            const std::stop_token& stop) {
  if (const std::lock_guard lock(mutex_); ids_.contains(index) && !conflict()) return std::nullopt;
  const std::vector<AttemptResult> results = ask_all(std::min(deadline, Clock::now() + attempt_limit), stop);
  const std::lock_guard lock(mutex_);
  if (const auto error = conflict()) return AttemptResult{wire::to_status(*error), false, &daemons_[index]};
  for (std::size_t tried = 0; tried < results.size(); ++tried, index = (index + 1) % results.size()) {
    if (!results[index].unanswered()) return std::nullopt;
  }
  return AttemptResult{results[index].status, false, &daemons_[index]};
}

// All at once, so that a silent one costs no more than `store_grace`.
std::vector<AttemptResult> Stores::ask_all(Deadline deadline, const std::stop_token& stop) {
  std::vector<AttemptResult> results(daemons_.size());
  std::size_t ended = 0;
  bool answered = false;
  std::condition_variable_any changed;
  const auto ask = [&](std::size_t index, const std::stop_token& enough) {
    v1::Store store;
    AttemptResult result = daemons_[index].attempt(deadline, enough, [&](Stubs& stubs, auto& context) {
      return stubs.get<ObjectStub>().GetStore(&context, {}, &store);
    });
    const std::lock_guard lock(mutex_);
    if (!result.unanswered()) {
      ids_[index] = store.id();
      answered = true;
    }
    results[index] = std::move(result);
    ++ended;
    changed.notify_one();
  };
  {
    std::vector<std::jthread> askers;
    for (std::size_t index = 0; index < daemons_.size(); ++index) {
      askers.push_back(make_thread({}, [&, index](const std::stop_token& enough) { ask(index, enough); }));
    }
    std::unique_lock lock(mutex_);
    changed.wait(lock, stop, [&] { return answered || ended == results.size(); });
    changed.wait_for(lock, stop, store_grace, [&] { return ended == results.size(); });
  }
  return results;
}

std::optional<Error> Stores::conflict() const {
  for (const auto& [one, its_id] : ids_) {
    for (const auto& [other, id] : ids_) {
      if (id.empty() || its_id.empty() || id == its_id) continue;
      return Error(Errc::invalid_argument,
                   "the daemons at " + daemons_[one].address().text + " and " +
                       daemons_[other].address().text +
                       " do not serve the same objects; list one, or put both on one etcd with one prefix");
    }
  }
  return std::nullopt;
}

}  // namespace convene::remote
