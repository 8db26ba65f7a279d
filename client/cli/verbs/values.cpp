// The verbs for text in a Shared.

#include <algorithm>
#include <array>
#include <convene/error.hpp>

#include "client/cli/options.hpp"
#include "client/cli/output/display.hpp"
#include "client/cli/verbs/verbs.hpp"

namespace convene::cli {
namespace {

constexpr Option wait_option =
    flag<&Request::wait>("wait", "Wait until NAME exists and its text is not empty");

constexpr std::array set_options{&timeout_option, &linger_option};
constexpr std::array get_options{&wait_option, &timeout_option};

int set_text(const Request& request, const SharedClient& client) {
  const std::string& given = request.operand.value();
  Text text{};
  if (given.size() > text.size()) {
    throw Error(Errc::invalid_argument,
                "TEXT has " + std::to_string(given.size()) + " bytes; give at most 4096");
  }
  std::ranges::copy(given, text.begin());
  client->set_text(text);
  return 0;
}

int get_text(const Request& request, const SharedClient& client) {
  Request reading = request;
  if (request.wait) reading.appear_timeout = request.timeout;
  try {
    const Text text = client->sibling(reading)->get_text(detail::deadline_after(request.timeout));
    print(std::string(text.begin(), std::ranges::find(text, '\0')) + '\n');
    return 0;
  } catch (const Error& error) {
    if (!request.wait || error.errc() != Errc::not_found) throw;
    shm::throw_error(Errc::timed_out, request.name, "nobody had set it by the timeout");
  }
}

}  // namespace

constexpr Verb set_verb{.name = "set",
                        .operand = {Presence::required, "TEXT"},
                        .options = set_options,
                        .summary = "Store up to 4 KiB of text under NAME",
                        .details = R"(It stays until it is removed, unless it was made with --linger.

Example:
  convene set master "$(hostname):29500")",
                        .run = set_text};

constexpr Verb get_verb{.name = "get",
                        .options = get_options,
                        .summary = "Print the text that `set` stored",
                        .details = R"(Exits with 124 at the timeout.

Example:
  master=$(convene get master --wait --timeout 5m))",
                        .run = get_text};

}  // namespace convene::cli
