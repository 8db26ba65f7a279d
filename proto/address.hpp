#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace convene::wire {

/// The daemon's socket, within its directory.
inline constexpr const char* socket_name = ".convened.sock";

/// A TCP address.
struct HostPort {
  std::string host{};  ///< Without the brackets of an IPv6 address.
  std::uint16_t port = 0;

  /// HOST:PORT or [IPV6]:PORT.
  [[nodiscard]] std::string text() const;
};

/// Only a listener may leave the host out, for every address, or give port 0, for a free port.
enum class AddressUse { connect, listen };

/// Throws `invalid_argument`, with a message that ends in `cure`.
HostPort parse_host_port(std::string_view text, AddressUse use, std::string_view cure);

/// Throws `invalid_argument`: `the address "text" cause; cure`.
[[noreturn]] void refuse_address(std::string_view text, std::string_view cause, std::string_view cure);

}  // namespace convene::wire
