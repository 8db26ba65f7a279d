#pragma once

#include <functional>

#include "client/cli/arguments.hpp"
#include "client/cli/backend.hpp"

namespace convene::cli {

/// Must start no thread, since `go` forks afterwards.
using Connect = std::function<std::unique_ptr<Backend>(const Request&)>;

/// The whole program. Returns its exit code.
int main(int argc, const char* const* argv, const Connect& connect);

}  // namespace convene::cli
