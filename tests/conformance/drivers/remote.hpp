#pragma once

// The gRPC client, through a daemon on each back end.

#include <convene/remote.hpp>

#include "tests/support/deployment.hpp"

namespace convene::test::conformance {

using remote::Barrier;
using remote::Member;
using remote::once;
using remote::Options;
using remote::Permit;
using remote::remove;
using remote::Semaphore;
using remote::status;
using remote::Task;
using remote::WaitGroup;

inline const std::vector<Route>& routes = remote_routes;

inline Options options_for(const std::string& address, std::chrono::seconds ttl) {
  return {.address = address, .ttl = ttl, .retry_for = patience};
}

}  // namespace convene::test::conformance
