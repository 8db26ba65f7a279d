#pragma once

// The age of this process, by which a daemon tells a barrier's next run from its last.

#include <chrono>
#include <string>

namespace convene::remote {

/// This process has had its part in the barrier's run, so it is no late party of it.
void note_leaving(const std::string& barrier);

/// How long ago this process started, or else last left that barrier.
std::chrono::nanoseconds age_for(const std::string& barrier);

}  // namespace convene::remote
