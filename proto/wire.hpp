#pragma once

// The library's values and errors as they travel over gRPC, in both directions.

#include <convene/v1/wait_group.pb.h>
#include <grpcpp/support/status.h>

#include <chrono>
#include <convene/error.hpp>
#include <convene/status.hpp>
#include <cstddef>
#include <optional>
#include <string_view>

#include "proto/address.hpp"

namespace convene::wire {

/// Trailing metadata that holds an error's reason: `timeout_reason`, or `reason_of` its code.
inline constexpr const char* reason_key = "convene-reason";
inline constexpr const char* timeout_reason = "TIMEOUT";
std::string reason_of(Errc code);

/// Request metadata by which a client says how large a status it accepts (GRPC_ARG_MAX_METADATA_SIZE).
/// 128 KiB holds 64 failures in full.
inline constexpr const char* status_bytes_key = "convene-status-bytes";
inline constexpr std::size_t default_status_bytes = 8 << 10;
inline constexpr std::size_t max_status_bytes = 1 << 20;

/// Recent versions of gRPC time a ping out by this channel argument, and not by the keepalive timeout.
inline constexpr const char* ping_timeout_argument = "grpc.http2.ping_timeout_ms";

inline constexpr int max_message_bytes = v1::MAX_MESSAGE_BYTES;
inline constexpr int max_leases_per_renew = v1::MAX_LEASES_PER_RENEW;

google::protobuf::Duration to_message(std::chrono::nanoseconds duration);
v1::Failure to_message(const Failure& failure);
v1::Holder to_message(const Holder& holder);
v1::Object to_message(const Status& status);
/// Its lists are cut to fit `bytes`.
v1::TaskFailures to_message(const TaskFailed& report, std::size_t bytes);

/// 100 years or more is `forever`. A negative or malformed duration is `invalid_argument`, naming `field`.
std::chrono::nanoseconds from_message(const google::protobuf::Duration& duration, std::string_view field);
Failure from_message(const v1::Failure& failure);
Holder from_message(const v1::Holder& holder);
Status from_message(const v1::Object& object);
TaskFailed from_message(const v1::TaskFailures& report, std::string_view name);

/// With the Errc in the details, and the failures of a TaskFailed, cut to fit `bytes` of metadata.
grpc::Status to_status(const Error& error, std::size_t bytes = default_status_bytes);

/// The answer to a wait whose timeout passed while the object was as in `status`.
grpc::Status to_timeout(const Status& status, std::size_t bytes = default_status_bytes);

/// The Errc in a status's details. Unset for a timeout, and if gRPC itself made the status.
std::optional<Errc> errc_of(const grpc::Status& status);

/// Who was outstanding, if `status` came from `to_timeout`: name, kind, count, unclaimed, holders,
/// missing and vacancies.
std::optional<Status> outstanding_of(const grpc::Status& status);

/// Throws the Error or TaskFailed that `status` carries. A status that gRPC itself made becomes the nearest
/// Errc (`unavailable` for a deadline). `subject` is the name of the object that the call was about.
[[noreturn]] void throw_status(const grpc::Status& status, std::string_view subject);

}  // namespace convene::wire
