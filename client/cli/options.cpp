#include "client/cli/options.hpp"

#include <array>
#include <convene/error.hpp>

namespace convene::cli {
namespace {

std::string any_text(std::string_view /*option*/, std::string_view text) { return std::string(text); }

Leftovers parse_leftovers(std::string_view /*option*/, std::string_view text) {
  if (text == "leave") return Leftovers::leave;
  if (text == "wait") return Leftovers::wait;
  if (text == "kill") return Leftovers::kill;
  throw Error(Errc::invalid_argument,
              "--leftovers \"" + printable(text) + "\": it is not a choice; write leave, wait or kill");
}

std::chrono::nanoseconds parse_ttl(std::string_view option, std::string_view text) {
  const std::chrono::nanoseconds ttl = parse_duration(option, text);
  if (ttl.count() == 0)
    throw Error(Errc::invalid_argument, "--ttl is zero, so the task would be lost at once");
  return ttl;
}

constexpr std::array general{
    valued<&Request::directory, not_empty>("dir", "DIR",
                                           "Where objects live ($CONVENE_DIR, else /dev/shm/convene-UID)"),
    duration<&Request::appear_timeout>("appear-timeout", "Wait this long for NAME to exist"),
};

constexpr std::array server{
    valued<&Request::server, not_empty>("server", "ADDRESS",
                                        "HOST:PORT, unix:PATH, or several with commas ($CONVENE_SERVER)"),
    valued<&Request::tls_certificate, any_text>("tls-cert", "FILE", "Your certificate ($CONVENE_TLS_CERT)"),
    valued<&Request::tls_key, any_text>("tls-key", "FILE", "Its key ($CONVENE_TLS_KEY)"),
    valued<&Request::tls_authority, any_text>("tls-ca", "FILE", "Who signed the daemon's ($CONVENE_TLS_CA)"),
    flag<&Request::insecure>("insecure", "Use TCP without TLS"),
    valued<&Request::ttl, parse_ttl>("ttl", "D", "A task that is cut off this long is lost (10s)"),
    duration<&Request::retry_for>("retry-for", "Keep trying while no daemon answers (10s, at most 45s)"),
    duration<&Request::reconnect_within>("reconnect-within",
                                         "A task whose connection is closed this long is lost (off)"),
};

}  // namespace

std::string not_empty(std::string_view option, std::string_view text) {
  if (!text.empty()) return std::string(text);
  throw Error(Errc::invalid_argument, std::string(option) + " is empty, as from an unset variable");
}

std::span<const Option> general_options() { return general; }
std::span<const Option> server_options() { return server; }

constexpr Option timeout_option =
    duration<&Request::timeout>("timeout", "Give up waiting after this long, such as 30, 200ms or 5m");
constexpr Option label_option =
    valued<&Request::label, any_text>("label", "TEXT", "The name that others see (default: CMD)");
constexpr Option member_option{
    "member", "LABEL", "Expect somebody with this label; may be repeated",
    [](Request& request, std::string_view, std::string_view label) { request.members.emplace_back(label); }};
constexpr Option grace_option =
    duration<&Request::grace>("grace", "The time between asking CMD to stop and SIGKILL (10s)");
constexpr Option leftovers_option = valued<&Request::leftovers, parse_leftovers>(
    "leftovers", "HOW", "For what CMD leaves running: leave (the default), wait or kill");
constexpr Option linger_option = duration<&Request::linger>(
    "linger", "Outlive the last user by this long (`create` and `arrive` 24h, else forever)");

}  // namespace convene::cli
