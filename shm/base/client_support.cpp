#include "shm/base/client_support.hpp"

#include <cxxabi.h>

#include "shm/base/cancellation.hpp"

namespace convene::detail {
namespace {

// A destructor cannot ask which exception is passing. So the thread remembers the last report that it threw,
// for as long as that exception exists.
thread_local std::string last_reason;
thread_local std::weak_ptr<void> last_report;

struct ThrownReport : TaskFailed {
  explicit ThrownReport(const TaskFailed& report) : TaskFailed(report) {
    last_reason = reason();
    last_report = exists;
  }

  std::shared_ptr<void> exists = std::make_shared<char>();
};

const char* reason_for_exception(const char* otherwise) {
  return last_report.expired() ? otherwise : last_reason.c_str();
}

}  // namespace

std::optional<std::string> run_task(const std::function<void()>& fn) {
  try {
    fn();
    return std::nullopt;
  } catch (const abi::__forced_unwind&) {
    throw;
  } catch (const TaskFailed& report) {
    return report.reason();
  } catch (const std::exception& error) {
    return error.what();
  } catch (...) {
    return "it threw something that is not a std::exception";
  }
}

void throw_report(const TaskFailed& report) { throw ThrownReport(report); }

const char* abandon_reason() noexcept {
  if (shm::thread_is_exiting()) return "its thread was cancelled or exited";
  return std::uncaught_exceptions() > 0 ? reason_for_exception("an exception destroyed the task")
                                        : "the task was destroyed without done() or fail()";
}

const char* member_abandon_reason() noexcept {
  if (shm::thread_is_exiting()) return abandon_reason();
  return std::uncaught_exceptions() > 0 ? reason_for_exception("an exception destroyed the member")
                                        : "the member was destroyed without arrive_and_drop()";
}

}  // namespace convene::detail
