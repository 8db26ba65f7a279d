#pragma once

namespace convene::wire {

/// The daemon's socket, within its directory.
inline constexpr const char* socket_name = ".convened.sock";

}  // namespace convene::wire
