#include "client/cli/options.hpp"

#include <array>
#include <convene/error.hpp>

#include "client/cli/quantities.hpp"

namespace convene::cli {
namespace {

Leftovers parse_leftovers(const std::string& value) {
  if (value == "leave") return Leftovers::leave;
  if (value == "wait") return Leftovers::wait;
  if (value == "kill") return Leftovers::kill;
  throw Error(Errc::invalid_argument,
              "--leftovers \"" + printable(value) + "\": it is not a choice; write leave, wait or kill");
}

constexpr std::array general{
    Option{"dir", "DIR", "Where objects live ($CONVENE_DIR, else /dev/shm/convene-UID)",
           [](Request& request, const std::string& value) { request.directory = not_empty("--dir", value); }},
    Option{"appear-timeout", "D", "Wait this long for NAME to exist",
           [](Request& request, const std::string& value) {
             request.appear_timeout = parse_duration("--appear-timeout", value);
           }},
};

constexpr std::array server{
    Option{"server", "ADDRESS", "HOST:PORT, unix:PATH, or several with commas ($CONVENE_SERVER)",
           [](Request& request, const std::string& value) { request.server = not_empty("--server", value); }},
    Option{"tls-cert", "FILE", "Your certificate ($CONVENE_TLS_CERT)",
           [](Request& request, const std::string& value) { request.tls_certificate = value; }},
    Option{"tls-key", "FILE", "Its key ($CONVENE_TLS_KEY)",
           [](Request& request, const std::string& value) { request.tls_key = value; }},
    Option{"tls-ca", "FILE", "Who signed the daemon's ($CONVENE_TLS_CA)",
           [](Request& request, const std::string& value) { request.tls_authority = value; }},
    Option{"insecure", nullptr, "Use TCP without TLS",
           [](Request& request, const std::string&) { request.insecure = true; }},
    Option{"ttl", "D", "A task that is cut off this long is lost (10s)",
           [](Request& request, const std::string& value) {
             request.ttl = parse_duration("--ttl", value);
             if (request.ttl.count() == 0)
               throw Error(Errc::invalid_argument, "--ttl is zero, so the task would be lost at once");
           }},
    Option{"retry-for", "D", "Keep trying while no daemon answers (10s)",
           [](Request& request, const std::string& value) {
             request.retry_for = parse_duration("--retry-for", value);
           }},
    Option{"reconnect-within", "D", "A task whose connection is closed this long is lost (off)",
           [](Request& request, const std::string& value) {
             request.reconnect_within = parse_duration("--reconnect-within", value);
           }},
};

}  // namespace

const std::string& not_empty(const std::string& option, const std::string& value) {
  if (value.empty()) throw Error(Errc::invalid_argument, option + " is empty, as from an unset variable");
  return value;
}

std::span<const Option> general_options() { return general; }
std::span<const Option> server_options() { return server; }

constexpr Option timeout_option{
    "timeout", "D", "Give up waiting after this long, such as 30, 200ms or 5m",
    [](Request& request, const std::string& value) { request.timeout = parse_duration("--timeout", value); }};

constexpr Option label_option{"label", "TEXT", "The name that others see (default: CMD)",
                              [](Request& request, const std::string& value) { request.label = value; }};

constexpr Option member_option{
    "member", "LABEL", "Expect somebody with this label; may be repeated",
    [](Request& request, const std::string& value) { request.members.push_back(value); }};

constexpr Option grace_option{
    "grace", "D", "The time between asking CMD to stop and SIGKILL (10s)",
    [](Request& request, const std::string& value) { request.grace = parse_duration("--grace", value); }};

constexpr Option leftovers_option{
    "leftovers", "HOW", "For what CMD leaves running: leave (the default), wait or kill",
    [](Request& request, const std::string& value) { request.leftovers = parse_leftovers(value); }};

constexpr Option linger_option{
    "linger", "D", "Outlive the last user by this long (`create` 24h, else forever)",
    [](Request& request, const std::string& value) { request.linger = parse_duration("--linger", value); }};

}  // namespace convene::cli
