#include "proto/wire.hpp"

#include <convene/wire/error_details.pb.h>
#include <google/protobuf/util/time_util.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <convene/options.hpp>
#include <span>
#include <utility>

#include "shm/base/client_support.hpp"

namespace convene::wire {
namespace {

using google::protobuf::util::TimeUtil;

constexpr const char* error_domain = "convene";
constexpr std::chrono::seconds century = std::chrono::years(100);
constexpr std::size_t max_listed = 16'384;  // Keeps an Object under the 4 MiB that clients accept.
constexpr std::size_t max_vacancies_listed = 64;

// The first row of a status code is its meaning where the details are missing.
constexpr auto codes = std::to_array<std::pair<Errc, grpc::StatusCode>>({
    {Errc::task_failed, grpc::ABORTED},
    {Errc::owner_died, grpc::ABORTED},
    {Errc::invalid_argument, grpc::INVALID_ARGUMENT},
    {Errc::not_found, grpc::NOT_FOUND},
    {Errc::removed, grpc::NOT_FOUND},
    {Errc::already_exists, grpc::ALREADY_EXISTS},
    {Errc::incompatible, grpc::FAILED_PRECONDITION},
    {Errc::negative_count, grpc::FAILED_PRECONDITION},
    {Errc::nothing_to_claim, grpc::FAILED_PRECONDITION},
    {Errc::not_owner, grpc::FAILED_PRECONDITION},
    {Errc::wrong_kind, grpc::FAILED_PRECONDITION},
    {Errc::lease_expired, grpc::FAILED_PRECONDITION},
    {Errc::permission_denied, grpc::PERMISSION_DENIED},
    {Errc::limit_reached, grpc::RESOURCE_EXHAUSTED},
    {Errc::no_space, grpc::RESOURCE_EXHAUSTED},
    {Errc::corrupt, grpc::DATA_LOSS},
    {Errc::unavailable, grpc::UNAVAILABLE},
    {Errc::cancelled, grpc::CANCELLED},
    {Errc::incompatible, grpc::UNIMPLEMENTED},
    {Errc::permission_denied, grpc::UNAUTHENTICATED},
});

template <class Detail>
std::string type_url() {
  if (std::is_same_v<Detail, ErrorInfo>) return "type.googleapis.com/google.rpc.ErrorInfo";
  return "type.googleapis.com/" + std::string(Detail::descriptor()->full_name());
}

// A status's message travels twice: percent-encoded, at up to three times its size, and inside the details,
// which base64 grows by a third. A twelfth for the message and half for the details leave room for the rest.
class StatusBuilder {
 public:
  StatusBuilder(grpc::StatusCode code, const std::string& reason, std::string message, std::size_t bytes)
      : details_bytes_(bytes / 2) {
    if (std::size_t end = bytes / 12; message.size() > end) {
      while (end > 0 && (message[end] & 0xc0) == 0x80) --end;  // Not inside a character.
      message.replace(end, std::string::npos, "...");
    }
    status_.set_code(code);
    status_.set_message(std::move(message));
    ErrorInfo info;
    info.set_domain(error_domain);
    info.set_reason(reason);
    pack(info);
  }

  /// How large the next detail may be.
  [[nodiscard]] std::size_t room() const {
    constexpr std::size_t any_overhead = 64;
    return details_bytes_ - status_.ByteSizeLong() - any_overhead;
  }

  template <class Detail>
  void pack(const Detail& detail) {
    google::protobuf::Any& any = *status_.add_details();
    any.set_type_url(type_url<Detail>());
    any.set_value(detail.SerializeAsString());
  }

  [[nodiscard]] grpc::Status build() const {
    return {static_cast<grpc::StatusCode>(status_.code()), status_.message(), status_.SerializeAsString()};
  }

 private:
  RpcStatus status_;
  std::size_t details_bytes_;
};

// Adds as many of `items` to a `list` of `message` as keep that within `bytes`.
template <class List, class Item>
void fill(const google::protobuf::Message& message, List& list, const std::vector<Item>& items,
          std::size_t bytes) {
  constexpr std::size_t item_overhead = 3;
  std::size_t used = message.ByteSizeLong();
  for (const Item& item : items) {
    if constexpr (std::is_same_v<Item, std::string>) {
      used += list.Add()->assign(item).size() + item_overhead;
    } else {
      used += (*list.Add() = to_message(item)).ByteSizeLong() + item_overhead;
    }
    if (used > bytes) return list.RemoveLast();
  }
}

template <class Detail>
std::optional<Detail> find_detail(const grpc::Status& status) {
  RpcStatus parsed;
  if (!parsed.ParseFromString(status.error_details())) return std::nullopt;
  for (const google::protobuf::Any& any : parsed.details()) {
    if (Detail detail; any.type_url() == type_url<Detail>() && detail.ParseFromString(any.value()))
      return detail;
  }
  return std::nullopt;
}

template <class Message>
auto from_messages(const google::protobuf::RepeatedPtrField<Message>& messages) {
  std::vector<decltype(from_message(messages[0]))> values;
  values.reserve(static_cast<std::size_t>(messages.size()));
  for (const Message& message : messages) values.push_back(from_message(message));
  return values;
}

// The first version had only groups, and does not say.
template <class Message>
Kind kind_of(const Message& message) {
  return message.kind() == v1::KIND_UNSPECIFIED ? Kind::wait_group : static_cast<Kind>(message.kind());
}

// What a call that timed out was waiting for, but for the holders.
std::string describe_outstanding(const Status& status) {
  const std::string missing = status.missing.empty() ? "" : "; missing: " + to_string(status.missing);
  if (status.kind == Kind::cond) return "waiting for a signal";
  if (status.kind == Kind::shared)
    return status.holders.empty() ? "waiting for a change" : "waiting for its lock";
  if (status.kind == Kind::semaphore) {
    return "with " + std::to_string(status.count) + " of " + std::to_string(status.size) + " slots taken";
  }
  if (status.kind == Kind::barrier) {
    return "in phase " + std::to_string(status.phase) + ", with " +
           std::to_string(status.unclaimed - std::ssize(status.vacancies)) + " yet to join" + missing;
  }
  return "with " + std::to_string(status.count) + " outstanding, " + std::to_string(status.unclaimed) +
         " of them unclaimed" + missing;
}

template <class Message>
void set_start_time(Message& message, std::chrono::sys_seconds since) {
  const auto seconds = since.time_since_epoch().count();
  if (seconds != 0) message.mutable_start_time()->set_seconds(seconds);
}

template <class Message>
std::chrono::sys_seconds start_time_of(const Message& message) {
  return std::chrono::sys_seconds(std::chrono::seconds(message.start_time().seconds()));
}

}  // namespace

google::protobuf::Duration to_message(std::chrono::nanoseconds duration) {
  google::protobuf::Duration message;
  message.set_seconds(duration / std::chrono::seconds(1));
  message.set_nanos(static_cast<std::int32_t>((duration % std::chrono::seconds(1)).count()));
  return message;
}

std::chrono::nanoseconds from_message(const google::protobuf::Duration& duration, std::string_view field) {
  if (duration.seconds() < 0 || duration.nanos() < 0 || duration.nanos() >= std::nano::den) {
    throw Error(Errc::invalid_argument,
                "the " + std::string(field) + " is negative or malformed; give a duration of zero or more");
  }
  if (duration.seconds() >= century.count()) return forever;
  return std::chrono::seconds(duration.seconds()) + std::chrono::nanoseconds(duration.nanos());
}

v1::Failure to_message(const Failure& failure) {
  v1::Failure message;
  message.set_pid(failure.pid);
  message.set_label(failure.label);
  message.set_reason(failure.reason);
  message.set_lost(failure.lost);
  message.set_address(failure.address);
  if (const std::chrono::nanoseconds time = failure.time.time_since_epoch(); time.count() != 0) {
    *message.mutable_time() = TimeUtil::NanosecondsToTimestamp(time.count());
  }
  return message;
}

Failure from_message(const v1::Failure& failure) {
  const std::chrono::nanoseconds time(TimeUtil::TimestampToNanoseconds(failure.time()));
  return {failure.pid(),  failure.label(),   failure.reason(),
          failure.lost(), failure.address(), std::chrono::system_clock::time_point(time)};
}

v1::Holder to_message(const Holder& holder) {
  v1::Holder message;
  message.set_pid(holder.pid);
  message.set_label(holder.label);
  message.set_tasks(holder.tasks);
  message.set_address(holder.address);
  set_start_time(message, holder.since);
  if (holder.slot >= 0) message.set_slot(holder.slot);
  message.mutable_slots()->Add(holder.slots.begin(), holder.slots.end());
  message.set_fingerprint(holder.fingerprint);
  return message;
}

Holder from_message(const v1::Holder& holder) {
  std::vector<std::int64_t> slots(holder.slots().begin(), holder.slots().end());
  if (slots.empty() && holder.has_slot()) slots = {holder.slot()};  // From a daemon before version 0.3.
  return {holder.pid(),         holder.label(),        holder.tasks(),
          holder.address(),     start_time_of(holder), holder.has_slot() ? holder.slot() : -1,
          holder.fingerprint(), std::move(slots)};
}

v1::Object to_message(const Status& status) {
  v1::Object message;
  message.set_name(status.name);
  message.set_kind(static_cast<v1::Kind>(status.kind));
  message.set_count(status.count);
  message.set_unclaimed(status.unclaimed);
  message.set_waiters(status.waiters);
  for (const Holder& holder : std::span(status.holders.data(), std::min(status.holders.size(), max_listed))) {
    *message.add_holders() = to_message(holder);
  }
  for (const Failure& failure : status.failures) *message.add_failures() = to_message(failure);
  message.set_failure_count(status.failure_count);
  for (const Waiter& waiter : std::span(status.waiting.data(), std::min(status.waiting.size(), max_listed))) {
    v1::Waiter& entry = *message.add_waiting();
    entry.set_pid(waiter.pid);
    entry.set_label(waiter.label);
    entry.set_daemon(waiter.daemon);
    entry.set_fingerprint(waiter.fingerprint);
    set_start_time(entry, waiter.since);
  }
  *message.mutable_linger() = to_message(status.linger);
  message.mutable_missing()->Add(status.missing.begin(), status.missing.end());
  message.set_size(status.size);
  message.set_phase(static_cast<std::int64_t>(status.phase));
  if (status.replace_within.count() != 0)
    *message.mutable_replace_within() = to_message(status.replace_within);
  for (const Failure& vacancy :
       std::span(status.vacancies.data(), std::min(status.vacancies.size(), max_vacancies_listed))) {
    *message.add_vacancies() = to_message(vacancy);
  }
  return message;
}

Status from_message(const v1::Object& object) {
  Status status{.name = object.name(),
                .kind = static_cast<Kind>(object.kind()),
                .count = object.count(),
                .unclaimed = object.unclaimed(),
                .waiters = object.waiters(),
                .holders = from_messages(object.holders()),
                .failures = from_messages(object.failures()),
                .failure_count = object.failure_count(),
                .linger = from_message(object.linger(), "linger"),
                .missing = {object.missing().begin(), object.missing().end()},
                .size = object.size(),
                .phase = static_cast<std::uint64_t>(object.phase()),
                .replace_within = from_message(object.replace_within(), "replace_within"),
                .vacancies = from_messages(object.vacancies())};
  for (const v1::Waiter& waiter : object.waiting()) {
    status.waiting.push_back(
        {waiter.pid(), start_time_of(waiter), waiter.daemon(), waiter.fingerprint(), waiter.label()});
  }
  return status;
}

v1::TaskFailures to_message(const TaskFailed& report, std::size_t bytes) {
  v1::TaskFailures message;
  message.set_failure_count(report.failure_count());
  message.set_unclaimed(report.unclaimed());
  message.set_kind(static_cast<v1::Kind>(report.kind()));
  fill(message, *message.mutable_failures(), report.failures(),
       report.missing().empty() ? bytes : bytes / 4 * 3);
  fill(message, *message.mutable_missing(), report.missing(), bytes);
  return message;
}

TaskFailed from_message(const v1::TaskFailures& report, std::string_view name) {
  return {name,
          from_messages(report.failures()),
          report.failure_count(),
          report.unclaimed(),
          {report.missing().begin(), report.missing().end()},
          kind_of(report)};
}

std::string reason_of(Errc code) {
  std::string reason(to_string(code));
  for (char& letter : reason) letter = static_cast<char>(std::toupper(letter));
  return reason;
}

grpc::Status to_status(const Error& error, std::size_t bytes) {
  const auto* row =
      std::find_if(codes.begin(), codes.end(), [&](const auto& each) { return each.first == error.errc(); });
  StatusBuilder status(row == codes.end() ? grpc::UNKNOWN : row->second, reason_of(error.errc()),
                       error.what(), bytes);
  if (const auto* failed = dynamic_cast<const TaskFailed*>(&error))
    status.pack(to_message(*failed, status.room()));
  return status.build();
}

grpc::Status to_timeout(const Status& status, std::size_t bytes) {
  std::string message = shm::quote(status.name) + ": timed out " + describe_outstanding(status);
  for (const Failure& vacancy : status.vacancies) {
    if (message.size() > bytes / 12) break;
    message += "; " + to_string(vacancy) + ", and has no replacement yet";
  }
  for (const Holder& holder : status.holders) {
    if (message.size() > bytes / 12 || status.kind == Kind::barrier) break;
    message += (&holder == status.holders.data() ? "; still running: " : ", ") + to_string(holder);
  }
  StatusBuilder timeout(grpc::DEADLINE_EXCEEDED, timeout_reason, std::move(message), bytes);
  v1::Outstanding detail;
  detail.set_name(status.name);
  detail.set_count(status.count);
  detail.set_unclaimed(status.unclaimed);
  detail.set_kind(static_cast<v1::Kind>(status.kind));
  fill(detail, *detail.mutable_vacancies(), status.vacancies, timeout.room() / 3);
  fill(detail, *detail.mutable_missing(), status.missing, timeout.room() / (status.holders.empty() ? 1 : 2));
  fill(detail, *detail.mutable_holders(), status.holders, timeout.room());
  timeout.pack(detail);
  return timeout.build();
}

std::optional<Errc> errc_of(const grpc::Status& status) {
  const auto info = find_detail<ErrorInfo>(status);
  if (!info || info->domain() != error_domain) return std::nullopt;
  for (const auto& [errc, code] : codes) {
    if (reason_of(errc) == info->reason()) return errc;
  }
  return std::nullopt;
}

std::optional<Status> outstanding_of(const grpc::Status& status) {
  const auto detail = find_detail<v1::Outstanding>(status);
  if (!detail) return std::nullopt;
  return Status{.name = detail->name(),
                .kind = kind_of(*detail),
                .count = detail->count(),
                .unclaimed = detail->unclaimed(),
                .holders = from_messages(detail->holders()),
                .missing = {detail->missing().begin(), detail->missing().end()},
                .vacancies = from_messages(detail->vacancies())};
}

void throw_status(const grpc::Status& status, std::string_view subject) {
  if (const auto failed = find_detail<v1::TaskFailures>(status)) {
    detail::throw_report(from_message(*failed, subject));
  }
  const std::string message = status.error_code() == grpc::UNIMPLEMENTED
                                  ? "the daemon is too old for this call; upgrade convened"
                                  : printable(status.error_message());
  if (const auto errc = errc_of(status)) throw Error(*errc, message);
  const auto* row = std::find_if(codes.begin(), codes.end(),
                                 [&](const auto& each) { return each.second == status.error_code(); });
  throw Error(row == codes.end() ? Errc::unavailable : row->first, shm::quote(subject) + ": " + message);
}

}  // namespace convene::wire
