#include "client/c/errors.hpp"

#include <cstring>
#include <new>

#include "client/c/results.hpp"
#include "client/c/thread_state.hpp"

namespace convene::c {
namespace {

static_assert(CONVENE_E_TASK_FAILED == static_cast<int>(Errc::task_failed));
static_assert(CONVENE_E_CLOSED == static_cast<int>(Errc::closed));

constexpr convene_error no_error{0, "no error", {}, 0, nullptr, 0};
constexpr convene_error busy{CONVENE_E_TIMED_OUT, "it is busy; wait, or try again later", {}, 0, nullptr, 0};
constexpr convene_error out_of_memory{
    CONVENE_E_LIMIT_REACHED, "out of memory; free some, or check `ulimit -v`", {}, 0, nullptr, 0};

RecordedError convert(const std::exception& error) {
  RecordedError result{};
  Storage& storage = result.storage;
  const auto* ours = dynamic_cast<const Error*>(&error);
  result.code = ours != nullptr ? static_cast<int>(ours->errc()) : CONVENE_E_UNAVAILABLE;
  result.message = storage.keep(error.what());
  if (const auto* failed = dynamic_cast<const TaskFailed*>(&error)) {
    result.failures = convert(failed->failures(), failed->failure_count(), storage);
    result.unclaimed = failed->unclaimed();
    result.missing = convert(failed->missing(), storage);
    result.missing_length = failed->missing().size();
    result.report = *failed;
  }
  return result;
}

// Null unless the thread's last error was one.
const TaskFailed* last_report() {
  const RecordedError* last = this_thread.error_to_free;
  return last != nullptr && last == this_thread.last_error && last->report ? &*last->report : nullptr;
}

// A crowd of waits gets copies of one report, which share its list. Converting each would take quadratic
// time.
bool is_last_report(const std::exception& error) {
  const TaskFailed* last = last_report();
  const auto* failed = last != nullptr ? dynamic_cast<const TaskFailed*>(&error) : nullptr;
  return failed != nullptr && &failed->failures() == &last->failures();
}

}  // namespace

int record(const std::exception& error) noexcept {
  if (is_last_report(error)) return CONVENE_E_TASK_FAILED;
  this_thread.last_error = &out_of_memory;
  if (dynamic_cast<const std::bad_alloc*>(&error) != nullptr) return out_of_memory.code;
  try {
    auto* const recorded = new RecordedError(convert(error));
    clean_up_at_thread_exit();
    delete std::exchange(this_thread.error_to_free, recorded);
    this_thread.last_error = recorded;
    return recorded->code;
  } catch (const std::bad_alloc&) {
    return out_of_memory.code;
  }
}

int record_busy() noexcept {
  this_thread.last_error = &busy;
  return busy.code;
}

std::string reason_of(const char* given) {
  if (given == nullptr) return {};
  const TaskFailed* report = last_report();
  return report != nullptr && std::strcmp(given, report->what()) == 0 ? report->reason() : given;
}

void throw_null(const char* argument) {
  throw Error(
      Errc::invalid_argument,
      std::string(argument) + " is a null pointer; check the result of the call that should have set it");
}

}  // namespace convene::c

using namespace convene;
using namespace convene::c;

const convene_error* convene_error_last() {
  return this_thread.last_error != nullptr ? this_thread.last_error : &no_error;
}

const char* convene_error_message() { return convene_error_last()->message; }

// The names are literals, and so end in a null character.
const char* convene_error_name(int code) {
  return code == 0 ? "ok" : to_string(static_cast<Errc>(code)).data();
}
