#pragma once

// Who may make a call. The router checks that before any handler runs.

#include "daemon/rpc/server_call.hpp"

namespace convene::daemon {

/// What the caller may do, as the rules stand now.
const Grants& grants_of(const Service& service, const ServerCall& call);

/// Logs and throws `permission_denied` unless the caller has that right to each of the names.
void require(const Service& service, const ServerCall& call, Right right,
             const std::vector<std::string>& names);

/// For a method that says nothing about any object, or filters its answer with `grants_of`.
struct Anybody {};

/// What a method needs: a right to the objects that its request names.
template <class Request>
struct Needs {
  using Names = std::vector<std::string> (*)(const Backend&, const Request&);

  Needs(Anybody /*unused*/) {}  // NOLINT(google-explicit-constructor)
  /// Without `its_names`, it compiles only for a request that has a name, a lease or leases.
  Needs(Right its_right, Names its_names = names_in)  // NOLINT(google-explicit-constructor)
      : right(its_right), names(its_names) {}

  void check(const Service& service, const ServerCall& call, const Request& request) const {
    if (names != nullptr && !service.access.empty())
      require(service, call, right, names(service.backend, request));
  }

  static std::vector<std::string> names_in(const Backend& backend, const Request& request) {
    if constexpr (requires { request.leases(); }) {
      std::vector<std::string> all;
      for (const std::string& lease : request.leases()) all.push_back(backend.name_in(lease));
      return all;
    } else if constexpr (requires { request.lease(); }) {
      return {backend.name_in(request.lease())};
    } else {
      return {request.name()};
    }
  }

  Right right{};
  Names names = nullptr;
};

}  // namespace convene::daemon
