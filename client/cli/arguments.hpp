#pragma once

#include <chrono>
#include <convene/options.hpp>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace convene::cli {

enum class Verb { create, add, done, clear, go, run, wait, ls, status, rm, gc };

/// A command line, checked.
struct Request {
  Verb verb = Verb::ls;
  std::string name;
  std::vector<std::string> command;
  std::string label;
  std::int64_t count = 0;  ///< The first count of `create`, or the delta of `add`.
  std::chrono::nanoseconds linger = std::chrono::hours(24);
  std::chrono::nanoseconds timeout = forever;
  std::chrono::nanoseconds appear_timeout{};
  bool exist_ok = false;
  bool fail_fast = false;
  bool json = false;
  bool watch = false;

  std::string directory;
  std::string server;  ///< Empty for shared memory.
  std::string tls_certificate;
  std::string tls_key;
  std::string tls_authority;
  bool insecure = false;
  std::chrono::nanoseconds ttl = std::chrono::seconds(10);
  std::optional<std::chrono::nanoseconds> retry_for;
};

/// Empty if it has printed the help or the version. Throws `invalid_argument`.
std::optional<Request> parse_arguments(int argc, const char* const* argv);

}  // namespace convene::cli
