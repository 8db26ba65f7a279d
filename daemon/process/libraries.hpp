#pragma once

namespace convene::daemon {

/// Sets up gRPC, Protobuf and Abseil, and sends their messages to our log. Call it before any of them is
/// used.
void prepare_libraries();

}  // namespace convene::daemon
