#pragma once

#include <chrono>
#include <convene/options.hpp>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace convene::cli {

struct Verb;

/// What becomes of the processes that CMD leaves running when it exits by itself.
enum class Leftovers { leave, wait, kill };

/// A command line, checked. The `Option` that sets a field says what it means.
struct Request {
  const Verb* verb = nullptr;
  std::string name;
  std::optional<std::string> operand;  ///< The word after NAME, for the verbs that take one.
  std::vector<std::string> command;    ///< CMD.

  std::int64_t count = 0;
  std::vector<std::string> members;
  std::optional<std::int64_t> limit;
  std::optional<std::int64_t> slots;
  std::optional<std::int64_t> parties;
  std::int64_t take = 1;
  std::optional<std::chrono::nanoseconds> linger;
  std::optional<std::chrono::nanoseconds> replace_within;
  bool exist_ok = false;
  bool fresh = false;

  std::chrono::nanoseconds timeout = forever;
  std::chrono::nanoseconds appear_timeout{};
  bool fail_fast = false;
  bool keep_going = false;
  bool wait = false;

  std::optional<std::string> label;
  std::chrono::nanoseconds grace = std::chrono::seconds(10);
  Leftovers leftovers = Leftovers::leave;
  bool start = false;
  bool until_ready = false;
  std::string then;
  std::int64_t restarts = 0;
  bool pass_input = false;

  std::optional<std::int64_t> capacity;
  std::optional<std::int64_t> attempts;
  std::int64_t jobs = 1;
  std::string peers;
  bool close = false;
  bool nul = false;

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
  std::optional<std::chrono::nanoseconds> reconnect_within;
};

}  // namespace convene::cli
