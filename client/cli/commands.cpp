#include "client/cli/commands.hpp"

#include <unistd.h>

#include <convene/error.hpp>
#include <future>
#include <thread>

#include "client/cli/display.hpp"
#include "client/cli/json.hpp"
#include "client/cli/quantities.hpp"
#include "client/cli/report.hpp"
#include "client/cli/supervisor.hpp"

namespace convene::cli {
namespace {

using namespace std::chrono_literals;
using detail::Clock;

constexpr int exit_other_error = 4;
constexpr int exit_timeout = 124;
constexpr auto refresh_interval = 500ms;

// Shared with threads that a stuck daemon may hold up, and that nobody waits for.
using SharedBackend = std::shared_ptr<Backend>;

int exit_code(Errc code) {
  switch (code) {
    case Errc::task_failed:
    case Errc::owner_died:
      return 1;
    case Errc::invalid_argument:
      return 2;
    case Errc::not_found:
    case Errc::removed:
      return 3;
    case Errc::cancelled:
      return exit_interrupted;
    default:
      return exit_other_error;
  }
}

// `--appear-timeout` for objects of any kind, which the library has only for opening a known kind.
void await_name(const Request& request, Backend& backend) {
  const detail::Deadline deadline = detail::deadline_after(request.appear_timeout);
  while (Clock::now() < deadline) {
    try {
      backend.status();
      return;
    } catch (const Error& error) {
      if (error.errc() != Errc::not_found && error.errc() != Errc::unavailable) throw;
    }
    std::this_thread::sleep_until(std::min(deadline, Clock::now() + 50ms));
  }
}

void show_progress(const std::weak_ptr<Backend>& weak, const std::shared_ptr<ProgressLine>& line) {
  try {
    Progress progress;
    for (;; std::this_thread::sleep_for(refresh_interval)) {
      const SharedBackend backend = weak.lock();
      if (!backend || !line->show(progress.update(backend->group_status()))) return;
    }
  } catch (const std::exception&) {
    line->close();  // The wait itself reports what went wrong.
  }
}

// Empty if there is no answer soon, so that a stuck daemon cannot stretch a timeout.
std::optional<Status> last_look(const SharedBackend& backend) {
  std::packaged_task<Status()> look([backend] { return backend->group_status(); });
  std::future<Status> answer = look.get_future();
  std::thread(std::move(look)).detach();
  try {
    if (answer.wait_for(3s) == std::future_status::ready) return answer.get();
  } catch (const Error&) {
    return std::nullopt;  // The timeout is still the news.
  }
  return std::nullopt;
}

bool wait_with_progress(const Request& request, const SharedBackend& backend) {
  const auto line = std::make_shared<ProgressLine>();
  const std::unique_ptr<ProgressLine, void (*)(ProgressLine*)> closer(line.get(),
                                                                      [](ProgressLine* it) { it->close(); });
  if (is_terminal(STDERR_FILENO)) std::thread(show_progress, std::weak_ptr(backend), line).detach();
  return backend->wait_for(request.timeout, {.fail_fast = request.fail_fast});
}

int wait_for_group(const Request& request, const SharedBackend& backend) {
  try {
    if (wait_with_progress(request, backend)) return 0;
  } catch (const TaskFailed& failed) {
    complain(describe_failure(request.name, failed));
    return exit_code(failed.errc());
  }
  complain(describe_timeout(request.name, request.timeout, last_look(backend)));
  return exit_timeout;
}

void look(const Request& request, Backend& backend) {
  const auto frame = [&] {
    if (request.verb == Verb::ls)
      return request.json ? to_json(backend.list()) : describe_all(backend.list());
    return request.json ? to_json(backend.status()) : describe_one(backend.status());
  };
  if (!request.watch) return print(frame());
  const bool in_place = !request.json && is_terminal(STDOUT_FILENO);
  for (std::string shown;; std::this_thread::sleep_for(refresh_interval)) {
    std::string next = frame();
    if (in_place) {
      redraw_screen(next, shown.empty());
    } else if (next != shown) {
      print(request.json || shown.empty() ? next : "\n" + next);
    }
    shown = std::move(next);
  }
}

void collect(Backend& backend) {
  const std::optional<std::size_t> deleted = backend.collect_garbage();
  print(deleted ? "deleted " + counted(static_cast<std::int64_t>(*deleted), "expired object") + "\n"
                : "the daemon deletes expired objects by itself\n");
}

int execute(const Request& request, const SharedBackend& backend) {
  switch (request.verb) {
    case Verb::create:
      print(backend->create() + "\n");
      break;
    case Verb::add:
    case Verb::done:
      backend->open();
      backend->add(request.verb == Verb::add ? request.count : -1);
      break;
    case Verb::clear:
      backend->open();
      for (const Failure& failure : backend->clear_failures()) print(to_string(failure) + "\n");
      break;
    case Verb::go:
      return run_in_background(request, *backend);
    case Verb::run:
      return run_in_foreground(request, *backend);
    case Verb::wait:
      backend->open();
      return wait_for_group(request, backend);
    case Verb::status:
      await_name(request, *backend);
      [[fallthrough]];
    case Verb::ls:
      look(request, *backend);
      break;
    case Verb::rm:
      await_name(request, *backend);
      backend->remove();
      break;
    case Verb::gc:
      collect(*backend);
      break;
  }
  return 0;
}

}  // namespace

int main(int argc, const char* const* argv, const Connect& connect) {
  try {
    const std::optional<Request> request = parse_arguments(argc, argv);
    if (!request) return 0;
    const SharedBackend backend = connect(*request);
    reserve_standard_streams();
    exit_on_interrupt();
    return execute(*request, backend);
  } catch (const Error& error) {
    complain(error.what());
    return exit_code(error.errc());
  } catch (const std::exception& error) {
    complain(printable(error.what()));
    return exit_other_error;
  }
}

}  // namespace convene::cli
