#pragma once

// The library on shared memory. Its names are found in the enclosing namespace.

#include <convene/convene.hpp>

#include "tests/support/deployment.hpp"

namespace convene::test::conformance {

inline const std::vector<Route> routes{Route::local};

/// $CONVENE_DIR names the directory, and there are no leases.
inline Options options_for(const std::string& /*address*/, std::chrono::seconds /*ttl*/) { return {}; }

}  // namespace convene::test::conformance
