#include "client/c/arguments.hpp"

#include <algorithm>
#include <cstddef>
#include <span>

#include "shm/base/text.hpp"

namespace convene::c {
namespace {

// How much of each struct the first release had. Every program passes at least that.
constexpr std::size_t first_options_size = 40;
constexpr std::size_t first_wait_options_size = 40;
constexpr std::size_t first_exec_options_size = 56;
constexpr std::size_t largest_options_size = 4096;

// A field that the caller's header lacks keeps its default. One that this library lacks must be zero, so the
// structs have no padding.
template <class Struct>
Struct complete(const Struct* given, Struct options, std::size_t first_size, const char* initializer) {
  static_assert(std::has_unique_object_representations_v<Struct>);
  if (given == nullptr) return options;
  if (given->size < first_size || given->size > largest_options_size) {
    throw Error(Errc::invalid_argument, "the options give their size as " + std::to_string(given->size) +
                                            "; initialise them with " + initializer);
  }
  const std::span bytes(reinterpret_cast<const char*>(given), given->size);
  const std::size_t known = std::min(bytes.size(), sizeof options);
  if (!std::ranges::all_of(bytes.subspan(known), [](char byte) { return byte == 0; })) {
    throw Error(Errc::incompatible, "an option is set that this libconvene does not know; upgrade it");
  }
  std::memcpy(&options, given, known);
  return options;
}

constinit const convene_wait_options default_wait_options = CONVENE_WAIT_OPTIONS_INIT;
const std::stop_token no_stop;

const std::stop_token& token_of(const convene_stop* stop) {
  return stop != nullptr ? value_of(stop).token : no_stop;
}

std::function<bool()> as_predicate(convene_cancelled* cancelled, std::uintptr_t argument) {
  if (cancelled == nullptr) return {};
  return [=] { return cancelled(argument) != 0; };
}

}  // namespace

// Some interfaces take -1 for "never", and others for "too late". Neither guess would be safe.
std::chrono::nanoseconds duration(std::int64_t nanoseconds, const char* field) {
  if (nanoseconds < 0) {
    throw Error(Errc::invalid_argument, std::string(field) + " is " + std::to_string(nanoseconds) +
                                            "; give 0 or more, or CONVENE_FOREVER");
  }
  return std::chrono::nanoseconds(nanoseconds);
}

std::vector<std::string> strings(const char* const* list, const char* argument) {
  std::vector<std::string> all;
  for (const char* const* item = &required(list, argument); *item != nullptr; ++item) all.emplace_back(*item);
  return all;
}

Options read_options(const convene_options* given) {
  const auto all = complete(given, CONVENE_OPTIONS_INIT, first_options_size, "CONVENE_OPTIONS_INIT");
  Options options{.directory = text(all.directory),
                  .appear_timeout = duration(all.appear_timeout_ns, "appear_timeout_ns")};
  if (all.linger_ns != CONVENE_DEFAULT_LINGER) options.linger = duration(all.linger_ns, "linger_ns");
  if (all.limit != 0) options.limit = all.limit;
  if (all.capacity != 0) options.capacity = all.capacity;
  if (all.attempts != 0) options.attempts = all.attempts;
  if (all.replace_within_ns != 0)
    options.replace_within = duration(all.replace_within_ns, "replace_within_ns");
  return options;
}

ExecOptions read_options(const convene_exec_options* given) {
  const auto all =
      complete(given, CONVENE_EXEC_OPTIONS_INIT, first_exec_options_size, "CONVENE_EXEC_OPTIONS_INIT");
  ExecOptions options{.label = std::string(text(all.label)),
                      .until_ready = all.until_ready != 0,
                      .working_directory = text(all.working_directory),
                      .stop = token_of(all.stop),
                      .timeout = duration(all.timeout_ns, "timeout_ns"),
                      .cancelled = as_predicate(all.cancelled, all.cancelled_argument),
                      .restarts = all.restarts,
                      .then = std::string(text(all.then))};
  if (all.max_open_files != 0) options.max_open_files = all.max_open_files;
  if (all.environment == nullptr) return options;
  for (const std::string& variable : strings(all.environment, "the environment")) {
    const std::size_t equals = variable.find('=');
    if (equals == std::string::npos) {
      shm::throw_error(Errc::invalid_argument, variable, "this variable has no value; write NAME=value");
    }
    options.environment[variable.substr(0, equals)] = variable.substr(equals + 1);
  }
  return options;
}

HowToWait read_options(const convene_wait_options* given) {
  const auto all =
      complete(given, default_wait_options, first_wait_options_size, "CONVENE_WAIT_OPTIONS_INIT");
  return {.timeout = duration(all.timeout_ns, "timeout_ns"),
          .stop = token_of(all.stop),
          .peers = all.peers != nullptr ? &value_of(all.peers) : nullptr,
          .fail_fast = all.fail_fast != 0,
          .keep_going = all.keep_going != 0,
          .quiet = all.quiet != 0,
          .until_failure = all.until_failure != 0,
          .cancelled = as_predicate(all.cancelled, all.cancelled_argument)};
}

int record_timeout(const detail::Handle& object, const HowToWait& how) {
  if (!how.quiet) return record(timeout_error(object.status()));
  return record(Error(Errc::timed_out, shm::quote(object.name()) + ": the wait timed out"));
}

int record_refusal(const detail::Handle& object, const HowToWait& how) {
  if (how.timeout.count() > 0) return record_timeout(object, how);
  if (how.quiet) return record_busy();
  return record(Error(Errc::timed_out, shm::quote(object.name()) + ": it is busy; wait, or try again later"));
}

}  // namespace convene::c
