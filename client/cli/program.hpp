#pragma once

#include <functional>

#include "client/cli/object_client.hpp"
#include "client/cli/request.hpp"

namespace convene::cli {

/// Must start no thread, since `go` forks afterwards.
using Connect = std::function<std::unique_ptr<ObjectClient>(const Request&)>;

/// The whole program. Returns its exit code.
int main(int argc, char* const* argv, const Connect& connect);

/// Returns what `run` does, or prints what it throws and returns the exit code for that.
int report_errors(const std::function<int()>& run);

}  // namespace convene::cli
