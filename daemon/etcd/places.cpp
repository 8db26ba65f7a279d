#include "daemon/etcd/places.hpp"

#include <boost/algorithm/hex.hpp>

#include "daemon/base/log.hpp"
#include "daemon/etcd/calls.hpp"
#include "daemon/etcd/kinds.hpp"
#include "daemon/etcd/members.hpp"

namespace convene::daemon::etcd {
namespace {

// The keys of places go on with one of these, and end in the lease of the task that held them. Several may
// have one label.
constexpr const char* unnamed_places = "unnamed/";
std::string label_path(bool named, const std::string& label) {
  return (named ? "named/" : unnamed_places) + boost::algorithm::hex_lower(label) + '/';
}

std::string encode_place(const stored::Group& group, const stored::Failure& failure) {
  stored::Place place;
  use_format(place, 3);
  place.set_group(group.id());
  *place.mutable_failure() = failure;
  return encode(place);
}

stored::Failure failure_in(const api::KeyValue& entry) {
  return decode<stored::Place>(entry.key(), entry.value()).failure();
}

// Nobody is replaced at a broken barrier.
bool takes_replacements(const stored::Group& group) {
  return group.replace_within_ns() != 0 && !(kind_of(group) == Kind::barrier && is_broken(group));
}

bool can_be_replaced(const stored::Group& group, bool named) {
  return group.replace_within_ns() != 0 && (named || kind_of(group) == Kind::barrier);
}

// Only a barrier has places without a name that have a label.
const api::KeyValue* find_label(TxnBuilder& txn, const std::string& prefix, const std::string& label) {
  if (label.empty()) return nullptr;
  const api::KeyValue* named = txn.first_under(prefix + label_path(true, label));
  if (named != nullptr || kind_of(txn.group()) != Kind::barrier) return named;
  return txn.first_under(prefix + label_path(false, label));
}

// Vacancies

void open_vacancy(TxnBuilder& txn, const std::string& path, const stored::Failure& failure) {
  stored::Group& group = txn.group();
  const std::chrono::nanoseconds time(group.replace_within_ns());
  const std::string key = txn.keys().vacancies(txn.name()) + path;
  txn.put(key, encode_place(group, failure));
  txn.put(
      Keys::lease_key(key), {},
      time == forever ? 0 : txn.lease_lasting(Term::close_to(std::chrono::ceil<std::chrono::seconds>(time))));
  group.set_unclaimed(group.unclaimed() + 1);
  group.set_vacant(group.vacant() + 1);
  group.set_ever_vacant(group.ever_vacant() + 1);
}

// Leaves its unit unclaimed.
void close_vacancy(TxnBuilder& txn, const std::string& key) {
  txn.erase(key);
  txn.erase(Keys::lease_key(key));
  txn.group().set_vacant(txn.group().vacant() - 1);
}

std::optional<Place> place_of_vacancy(TxnBuilder& txn, const api::KeyValue* entry) {
  if (entry == nullptr) return std::nullopt;
  return Place{failure_in(*entry).named(), [&txn, key = entry->key()] {
                 close_vacancy(txn, key);
                 txn.group().set_replacements(txn.group().replacements() + 1);
                 change_counts(txn.group(), txn.name(), -1, 1);
               }};
}

// Failures on record

void put_on_record(TxnBuilder& txn, const std::string& path, const stored::Failure& failure) {
  stored::Group& group = txn.group();
  if (!record_failure(group, failure) && failure.named() && kind_of(group) == Kind::wait_group) {
    txn.put(txn.keys().unlisted(txn.name(), group) + path, encode_place(group, failure));
  }
}

// A retry takes a failure off the group's list. A failure that did not fit in the list then moves up, so that
// reports go on naming who failed.
std::optional<Place> place_of_failure(TxnBuilder& txn, const std::string& label) {
  stored::Group& group = txn.group();
  const bool listed = lists_member(group, label);
  const std::string prefix = txn.keys().unlisted(txn.name(), group) + (listed ? "" : label_path(true, label));
  const api::KeyValue* unlisted = has_unlisted_failures(group) ? txn.first_under(prefix) : nullptr;
  if (!listed && unlisted == nullptr) return std::nullopt;
  const auto successor = listed && unlisted != nullptr ? std::optional(failure_in(*unlisted)) : std::nullopt;
  return Place{true, [&txn, &group, label, unlisted, successor] {
                 change_counts(group, txn.name(), 0, 1);
                 withdraw_failure(group, label, successor);
                 if (unlisted != nullptr) txn.erase(unlisted->key());
                 use_format(group, 3);
               }};
}

}  // namespace

std::optional<Place> place_of_label(TxnBuilder& txn, const op::Begin& begin) {
  if (is_expected(txn, begin.label)) return Place{true, [&] { take_member(txn, begin.label); }};
  if (txn.group().vacant() != 0 && takes_replacements(txn.group())) {
    const api::KeyValue* vacancy = find_label(txn, txn.keys().vacancies(txn.name()), begin.label);
    if (vacancy != nullptr) return place_of_vacancy(txn, vacancy);
  }
  if (!begin.claim || begin.kind != Kind::wait_group || begin.label.empty()) return std::nullopt;
  return place_of_failure(txn, begin.label);
}

std::optional<Place> any_place(TxnBuilder& txn, const op::Begin& begin) {
  stored::Group& group = txn.group();
  if (!begin.claim || anonymous_units(group) != 0) {
    return Place{false, [&] { change_counts(group, txn.name(), begin.claim ? -1 : 0, 1); }};
  }
  if (begin.kind != Kind::barrier || group.vacant() == 0 || !takes_replacements(group)) return std::nullopt;
  return place_of_vacancy(txn, txn.first_under(txn.keys().vacancies(txn.name()) + unnamed_places));
}

void index_holder(TxnBuilder& txn, const Token& token, const stored::Task& task, bool present) {
  if (!can_be_replaced(txn.group(), task.named())) return;
  const std::string key =
      txn.keys().holders(txn.name()) + label_path(task.named(), task.label()) + token.id();
  present ? txn.put(key, {}) : txn.erase(key);
}

std::string find_predecessors(TxnBuilder& txn, const std::string& label, bool no_other_place) {
  if (!takes_replacements(txn.group())) return {};
  const std::string holders = txn.keys().holders(txn.name());
  if (const api::KeyValue* holder = find_label(txn, holders, label)) {
    return holder->key().substr(0, holder->key().rfind('/') + 1);
  }
  return no_other_place && txn.first_under(holders + unnamed_places) != nullptr ? holders + unnamed_places
                                                                                : "";
}

void vacate_or_fail(TxnBuilder& txn, const Token& token, const stored::Failure& failure) {
  const bool vacates = can_be_replaced(txn.group(), failure.named());
  (vacates ? open_vacancy : put_on_record)(txn, label_path(failure.named(), failure.label()) + token.id(),
                                           failure);
}

Job reap_vacancy_job(const std::string& key) {
  const auto build = [key](TxnBuilder& txn) -> Effect {
    const LeasedRecord<stored::Place> vacancy(txn, key);
    if (!vacancy.record || vacancy.alive) return {};
    close_vacancy(txn, key);
    put_on_record(txn, key.substr(txn.keys().vacancies(txn.name()).size()), vacancy.record->failure());
    change_counts(txn.group(), txn.name(), -1, 0);
    return [name = txn.name(), failure = to_failure(vacancy.record->failure())](const Snapshot&) {
      log_failure(name, failure, "; nobody replaced it in time");
    };
  };
  return {.keys = Job::task_keys, .build = build};
}

std::vector<Failure> vacancies_in(const api::RangeResponse& entries, std::uint64_t group) {
  std::vector<Failure> vacancies;
  for (const api::KeyValue& entry : entries.kvs()) {
    stored::Place place;
    if (place.ParseFromString(entry.value()) && place.group() == group) {
      vacancies.push_back(to_failure(place.failure()));
    }
  }
  std::ranges::stable_sort(vacancies, {}, &Failure::time);
  return vacancies;
}

}  // namespace convene::daemon::etcd
