#include "client/cli/program.hpp"

#include <convene/error.hpp>

#include "client/cli/arguments.hpp"
#include "client/cli/exit_codes.hpp"
#include "client/cli/output/display.hpp"
#include "client/cli/signals.hpp"
#include "client/cli/verb.hpp"

namespace convene::cli {
namespace {

int exit_code(Errc code) {
  switch (code) {
    case Errc::task_failed:
    case Errc::owner_died:
      return exit_task_failed;
    case Errc::invalid_argument:
      return exit_bad_usage;
    case Errc::not_found:
    case Errc::removed:
      return exit_no_object;
    case Errc::timed_out:
      return exit_timeout;
    case Errc::cancelled:
      return exit_signalled(SIGINT);
    default:
      return exit_other_error;
  }
}

}  // namespace

int report_errors(const std::function<int()>& run) {
  try {
    return run();
  } catch (const Error& error) {
    complain(error.what());
    return exit_code(error.errc());
  } catch (const std::exception& error) {
    complain(printable(error.what()));
    return exit_other_error;
  }
}

int main(int argc, char* const* argv, const Connect& connect) {
  return report_errors([&] {
    const std::optional<Request> request = parse_arguments(argc, argv);
    if (!request) return 0;
    const SharedClient client = connect(*request);
    reserve_standard_streams();
    exit_on_signals();
    return request->verb->run(*request, client);
  });
}

}  // namespace convene::cli
