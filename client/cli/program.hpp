#pragma once

#include <functional>

#include "client/cli/backend.hpp"
#include "client/cli/request.hpp"

namespace convene::cli {

/// Must start no thread, since `go` forks afterwards.
using Connect = std::function<std::unique_ptr<Backend>(const Request&)>;

/// The whole program. Returns its exit code.
int main(int argc, char* const* argv, const Connect& connect);

}  // namespace convene::cli
