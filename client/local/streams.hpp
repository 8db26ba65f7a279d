#pragma once

// Buffered output around a fork that ends in `_exit`.

namespace convene::detail {

/// Writes out the standard C++ streams and every C stream. Unlike `fflush(nullptr)`, it does not wait for a
/// thread that is blocked reading one. False if output was lost.
bool flush_streams() noexcept;

/// For a child that was just forked: drops what other threads buffered after the flush, since the parent
/// will write that itself.
void drop_inherited_output() noexcept;

}  // namespace convene::detail
