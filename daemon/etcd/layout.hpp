#pragma once

// The keys in etcd, and how records.proto's values are read and written. Part of the stored format.

#include <records.pb.h>

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace convene::daemon::etcd {

inline constexpr std::uint32_t newest_format = 3;

/// Marks a record as one that daemons which know only older formats must refuse.
template <class Record>
void use_format(Record& record, std::uint32_t format) {
  record.set_format(std::max(record.format(), format));
}

/// What a client holds for a task: "etcd/<lease>/<group's name>".
struct Token {
  std::int64_t lease = 0;
  std::string name{};

  [[nodiscard]] std::string text() const;
  /// The lease as it ends a key.
  [[nodiscard]] std::string id() const;
  static Token parse(std::string_view text);
  /// For a key that ends in an `id`, such as `Keys::task`.
  static Token of_task_key(const std::string& key, const std::string& name);
};

/// A name has no slash, so no group's keys are among another's.
///
/// A task, vacancy, timer or staging record is a pair under `held`: a record, which stays until a daemon
/// deletes it, and right after it a lease key, which etcd deletes when its lease runs out. So a record
/// without a lease key has run out, however late a daemon looks.
class Keys {
 public:
  explicit Keys(std::string prefix);

  [[nodiscard]] std::string groups() const { return prefix_ + "groups/"; }
  [[nodiscard]] std::string group(const std::string& name) const { return groups() + name; }

  [[nodiscard]] std::string held() const { return prefix_ + "held/"; }
  [[nodiscard]] std::string tasks() const { return held() + "tasks/"; }
  [[nodiscard]] std::string tasks(const std::string& name) const { return tasks() + name + '/'; }
  [[nodiscard]] std::string task(const Token& token) const;
  [[nodiscard]] std::string vacancies() const { return held() + "vacancies/"; }
  [[nodiscard]] std::string vacancies(const std::string& name) const { return vacancies() + name + '/'; }
  [[nodiscard]] std::string timer(const std::string& name) const { return held() + "timers/" + name + '/'; }
  [[nodiscard]] std::string stagings() const { return held() + "staging/"; }
  [[nodiscard]] std::string staging(const std::string& name, std::uint64_t group) const;
  static std::string lease_key(const std::string& record) { return record + '+'; }
  static bool is_lease_key(std::string_view key) { return key.ends_with('+'); }
  /// The name of the object that a key under `held` belongs to.
  [[nodiscard]] std::string holder(const std::string& key) const;

  [[nodiscard]] std::string holders(const std::string& name) const {
    return prefix_ + "holders/" + name + '/';
  }
  [[nodiscard]] std::string last_token() const { return prefix_ + "last_token"; }

  // These hold the group's id, so that a later group of the name never finds an earlier one's.
  [[nodiscard]] std::string members(const std::string& name) const {
    return prefix_ + "members/" + name + '/';
  }
  [[nodiscard]] std::string members(const std::string& name, std::uint64_t group) const;
  [[nodiscard]] std::string former_members(const std::string& name, std::uint64_t group) const;
  [[nodiscard]] std::string former_member(const Token& token, std::uint64_t group) const;
  [[nodiscard]] std::string line(const std::string& name, std::uint64_t cond) const;
  [[nodiscard]] std::string in_line(const std::string& name, const stored::Receipt& waiter) const;
  [[nodiscard]] std::string unlisted(const std::string& name) const {
    return prefix_ + "unlisted/" + name + '/';
  }
  /// Also changes when failures are cleared, since a daemon of version 0.2 leaves these keys behind.
  [[nodiscard]] std::string unlisted(const std::string& name, const stored::Group& group) const;

  /// Random, and this process's own.
  [[nodiscard]] std::uint64_t daemon() const { return daemon_; }
  [[nodiscard]] std::string waiting(const std::string& name) const {
    return prefix_ + "waiting/" + name + '/';
  }
  [[nodiscard]] std::string waiting_in(std::uint64_t daemon, const std::string& name) const;
  [[nodiscard]] std::string waiting_here(const std::string& name) const { return waiting_in(daemon_, name); }

  [[nodiscard]] std::string receipt(const std::string& name, const std::string& request_id) const {
    return prefix_ + "receipts/" + name + '/' + request_id;
  }
  [[nodiscard]] std::string finished(const Token& token) const;
  [[nodiscard]] std::string turn(const std::string& name) const { return prefix_ + "turns/" + name; }
  [[nodiscard]] std::string store_id() const { return prefix_ + "id"; }

 private:
  std::string prefix_;
  std::uint64_t daemon_;
};

/// Throws `corrupt` or `incompatible`, naming the key.
void decode_into(google::protobuf::MessageLite& record, const std::string& key, const std::string& value);

template <class Record>
Record decode(const std::string& key, const std::string& value) {
  Record record;
  decode_into(record, key, value);
  return record;
}

template <class Record>
std::string encode(Record record) {
  if (record.format() == 0) record.set_format(1);
  return record.SerializeAsString();
}

}  // namespace convene::daemon::etcd
