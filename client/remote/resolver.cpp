#include "client/remote/resolver.hpp"

#include <netdb.h>

#include <array>
#include <cctype>
#include <cstdio>
#include <memory>

namespace convene::remote {
namespace {

// A target is a URI, in which '?', '#' and '%' mean something.
std::string percent_encode(std::string_view path) {
  std::string encoded;
  for (const char character : path) {
    const auto byte = static_cast<unsigned char>(character);
    std::array<char, 4> text{};
    std::snprintf(text.data(), text.size(), std::isalnum(byte) != 0 || byte == '/' ? "%c" : "%%%02X", byte);
    encoded += text.data();
  }
  return encoded;
}

// One target cannot mix families, so IPv4 addresses take their mapped form. gRPC turns that back into IPv4 on
// a host without IPv6.
Resolved get_addresses(const wire::HostPort& tcp, int flags) {
  addrinfo hints{};
  hints.ai_flags = flags;
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(tcp.host.c_str(), nullptr, &hints, &found); error != 0) {
    return {.error = gai_strerror(error)};
  }
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> owner(found, freeaddrinfo);
  Resolved resolved;
  for (const addrinfo* each = found; each != nullptr; each = each->ai_next) {
    std::array<char, NI_MAXHOST> number{};
    if (getnameinfo(each->ai_addr, each->ai_addrlen, number.data(), number.size(), nullptr, 0,
                    NI_NUMERICHOST) == 0) {
      const std::string prefix = each->ai_family == AF_INET ? "::ffff:" : "";
      resolved.targets.push_back(wire::HostPort{prefix + number.data(), tcp.port}.text());
    }
  }
  return resolved;
}

}  // namespace

Resolved resolve(const wire::HostPort& tcp) { return get_addresses(tcp, 0); }

std::vector<std::string> literal_targets(const Address& address) {
  return address.is_tcp() ? get_addresses(address.tcp, AI_NUMERICHOST).targets : std::vector{address.socket};
}

std::string channel_target(const Address& address, const std::vector<std::string>& targets) {
  std::string list;
  for (const std::string& target : targets) list += (list.empty() ? "" : ",") + target;
  return (address.is_tcp() ? "ipv6:" : "unix:") + percent_encode(list);
}

}  // namespace convene::remote
