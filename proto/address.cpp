#include "proto/address.hpp"

#include <charconv>
#include <convene/error.hpp>
#include <convene/status.hpp>

namespace convene::wire {

std::string HostPort::text() const {
  const bool ipv6 = host.find(':') != std::string::npos;
  return (ipv6 ? '[' + host + ']' : host) + ':' + std::to_string(port);
}

HostPort parse_host_port(std::string_view text, AddressUse use, std::string_view cure) {
  if (text.find("://") != std::string_view::npos) refuse_address(text, "is a URL", cure);
  const std::size_t colon = text.rfind(':');
  if (colon == std::string_view::npos || text.ends_with(']')) refuse_address(text, "has no port", cure);

  std::string_view host = text.substr(0, colon);
  const bool bracketed = host.size() > 2 && host.starts_with('[') && host.ends_with(']');
  if (bracketed) host = host.substr(1, host.size() - 2);
  if (host.find_first_of(bracketed ? " /?#[]" : " /?#[]:") != std::string_view::npos ||
      (host.empty() && use == AddressUse::connect)) {
    refuse_address(text, "has no valid host", cure);
  }

  HostPort address{.host = std::string(host)};
  const char* end = text.data() + text.size();
  const auto [parsed_to, error] = std::from_chars(text.data() + colon + 1, end, address.port);
  if (error != std::errc() || parsed_to != end || (address.port == 0 && use == AddressUse::connect)) {
    refuse_address(text, "has no port from 1 to 65535", cure);
  }
  return address;
}

void refuse_address(std::string_view text, std::string_view cause, std::string_view cure) {
  throw Error(Errc::invalid_argument,
              "the address \"" + printable(text) + "\" " + std::string(cause) + "; " + std::string(cure));
}

}  // namespace convene::wire
