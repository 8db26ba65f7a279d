#pragma once

// The figures that the clients of all languages share. `ClientRule` in object.proto explains each.

#include <convene/v1/object.pb.h>

#include <chrono>

namespace convene::remote {

inline constexpr std::chrono::milliseconds max_ttl{v1::MAX_TTL_MS};
inline constexpr std::chrono::milliseconds receipt_life{v1::RECEIPT_MS};
inline constexpr std::chrono::milliseconds link_check{v1::LINK_CHECK_MS};
inline constexpr std::chrono::milliseconds max_retry{v1::MAX_RETRY_MS};
inline constexpr std::chrono::milliseconds stop_gap{v1::STOP_GAP_MS};
inline constexpr std::chrono::milliseconds attempt_limit{v1::ATTEMPT_MS};
inline constexpr std::chrono::milliseconds timeout_grace{v1::TIMEOUT_GRACE_MS};
inline constexpr std::chrono::milliseconds settled_connection{v1::SETTLED_CONNECTION_MS};
inline constexpr std::chrono::milliseconds store_grace{v1::STORE_GRACE_MS};
inline constexpr std::chrono::milliseconds renew_pause{v1::RENEW_PAUSE_MS};
inline constexpr std::chrono::milliseconds age_resolution{v1::AGE_RESOLUTION_MS};

}  // namespace convene::remote
