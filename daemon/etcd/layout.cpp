#include "daemon/etcd/layout.hpp"

#include <array>
#include <charconv>
#include <cinttypes>
#include <concepts>
#include <cstdio>

#include "daemon/service/errors.hpp"
#include "shm/base/text.hpp"

namespace convene::daemon::etcd {
namespace {

constexpr std::string_view token_start = "etcd/";
constexpr std::size_t hex_digits = 16;

// As etcdctl shows a lease.
std::string hex(std::integral auto number) {
  std::array<char, hex_digits + 1> text{};
  std::snprintf(text.data(), text.size(), "%016" PRIx64, static_cast<std::uint64_t>(number));
  return text.data();
}

}  // namespace

std::string Token::text() const { return std::string(token_start) + hex(lease) + '/' + name; }

std::string Token::id() const { return hex(lease); }

Token Token::parse(std::string_view text) {
  constexpr std::size_t name_start = token_start.size() + hex_digits + 1;
  if (text.size() <= name_start) throw_not_a_lease(text);
  Token token{.name = std::string(text.substr(name_start))};
  std::from_chars(text.begin() + token_start.size(), text.begin() + name_start, token.lease, 16);
  check_name_in_lease(token.name, text);
  if (token.text() != text) throw_not_a_lease(text);
  return token;
}

Token Token::of_task_key(const std::string& key, const std::string& name) {
  return parse(std::string(token_start) + key.substr(key.rfind('/') + 1) + '/' + name);
}

Keys::Keys(std::string prefix) : prefix_(std::move(prefix)), daemon_(shm::random_number()) {
  if (!prefix_.ends_with('/')) prefix_ += '/';
}

std::string Keys::task(const Token& token) const { return tasks(token.name) + hex(token.lease); }

std::string Keys::staging(const std::string& name, std::uint64_t group) const {
  return stagings() + name + '/' + hex(group);
}

std::string Keys::members(const std::string& name, std::uint64_t group) const {
  return members(name) + hex(group) + '/';
}

std::string Keys::line(const std::string& name, std::uint64_t cond) const {
  return prefix_ + "lines/" + name + '/' + hex(cond) + '/';
}

std::string Keys::in_line(const std::string& name, const stored::Receipt& waiter) const {
  return line(name, waiter.group()) + hex(waiter.in_line());
}

std::string Keys::former_members(const std::string& name, std::uint64_t group) const {
  return prefix_ + "former/" + name + '/' + hex(group) + '/';
}

std::string Keys::former_member(const Token& token, std::uint64_t group) const {
  return former_members(token.name, group) + hex(token.lease);
}

std::string Keys::unlisted(const std::string& name, const stored::Group& group) const {
  return unlisted(name) + hex(group.id()) + '/' + hex(group.cleared()) + '/';
}

std::string Keys::waiting_in(std::uint64_t daemon, const std::string& name) const {
  return waiting(name) + hex(daemon);
}

std::string Keys::finished(const Token& token) const {
  return prefix_ + "finished/" + token.name + '/' + hex(token.lease);
}

std::string Keys::holder(const std::string& key) const {
  const std::size_t start = key.find('/', held().size()) + 1;
  return key.substr(start, key.find('/', start) - start);
}

void decode_into(google::protobuf::MessageLite& record, const std::string& key, const std::string& value) {
  stored::Header header;
  if (header.ParseFromString(value) && header.format() > newest_format) {
    shm::throw_error(Errc::incompatible, key,
                     "this etcd key has format " + std::to_string(header.format()) +
                         " and the daemon knows formats up to " + std::to_string(newest_format) +
                         "; upgrade convened");
  }
  if (header.format() == 0 || !record.ParseFromString(value)) {
    shm::throw_error(Errc::corrupt, key,
                     "this etcd key is damaged or not convene's; delete it, or use another --etcd-prefix");
  }
}

}  // namespace convene::daemon::etcd
