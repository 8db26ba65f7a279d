#include "client/local/launch.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "client/local/program.hpp"
#include "shm/base/text.hpp"

namespace convene::detail {
namespace {

// Finds most faults before there is a task to undo. The result is relative to `directory`, if at all.
std::string find_program(const std::string& program, std::string_view search_path,
                         const std::filesystem::path& directory) {
  if (program.find('/') != std::string::npos) search_path = "";
  int error = ENOENT;
  for (std::size_t start = 0; start <= search_path.size();) {
    const std::size_t end = std::min(search_path.find(':', start), search_path.size());
    const auto path = std::filesystem::path(search_path.substr(start, end - start)) / program;
    start = end + 1;
    struct stat status {};
    if (stat((directory / path).c_str(), &status) != 0) {
      if (search_path.empty()) error = errno;
    } else if (S_ISREG(status.st_mode) && eaccess((directory / path).c_str(), X_OK) == 0) {
      return path;
    } else {
      error = EACCES;
    }
  }
  throw_cannot_start(program, error);
}

void check_text(const std::string& text) {
  if (text.find('\0') != std::string::npos)
    shm::throw_error(Errc::invalid_argument, text, "a program cannot be given a NUL byte; remove it");
}

}  // namespace

Launch::Launch(std::vector<std::string> words) : command(std::move(words)) {
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry)
    environment.emplace_back(*entry);
  struct sigaction action {};
  ignore_sigchld = sigaction(SIGCHLD, nullptr, &action) == 0 && action.sa_handler == SIG_IGN;
}

std::optional<std::string_view> Launch::variable(std::string_view name) const {
  const std::string prefix = std::string(name) + '=';
  for (const std::string_view entry : environment) {
    if (entry.starts_with(prefix)) return entry.substr(prefix.size());
  }
  return std::nullopt;
}

void Launch::set_variable(std::string_view name, std::string_view value) {
  std::string prefix = std::string(name) + '=';
  std::erase_if(environment, [&](const std::string& old) { return old.starts_with(prefix); });
  environment.push_back(prefix.append(value));
}

Launch checked_launch(std::vector<std::string> command, const ExecOptions& options) {
  if (command.empty() || command.front().empty())
    throw Error(Errc::invalid_argument, "the command is empty; give a program and its arguments");
  if (options.restarts < 0)
    shm::throw_error(Errc::invalid_argument, command.front(), "`restarts` is negative; give 0 for none");
  Launch launch(std::move(command));
  launch.until_ready = options.until_ready;
  for (const auto& [name, value] : options.environment) {
    if (name.empty() || name.find('=') != std::string::npos)
      shm::throw_error(Errc::invalid_argument, name, "a variable's name is empty or has a '='; rename it");
    launch.set_variable(name, value);
  }
  std::ranges::for_each(launch.command, check_text);
  std::ranges::for_each(launch.environment, check_text);
  check_text(options.working_directory);

  // Later attempts start where the first did, wherever this process is by then.
  std::error_code unknown;
  const auto here = options.restarts > 0 ? std::filesystem::current_path(unknown) : std::filesystem::path();
  const std::string directory = here / options.working_directory;
  if (!directory.empty() && eaccess((directory + "/.").c_str(), X_OK) != 0)
    shm::throw_errno(directory, "make it the working directory");
  launch.working_directory = directory;
  launch.path =
      find_program(launch.command.front(), launch.variable("PATH").value_or("/bin:/usr/bin"), directory);
  return launch;
}

void throw_cannot_start(std::string_view program, int error) {
  const auto with = [&](Errc code, std::string_view cure) {
    return Error(code, failure_to_start(program, error) + "; " + std::string(cure));
  };
  switch (error) {
    case ENOENT:
    case ENOTDIR:
      throw with(Errc::not_found, "check its name, $PATH, and the interpreter on its first line");
    case EACCES:
    case EPERM:
      throw with(Errc::permission_denied, "name a file that this user may execute");
    case EAGAIN:
    case ENOMEM:
    case EMFILE:
    case ENFILE:
    case E2BIG:
      throw with(Errc::limit_reached, "check `ulimit -a`, and the length of its arguments");
    default:
      throw with(Errc::invalid_argument,
                 "name a whole program for this machine, or a script that starts with #!");
  }
}

}  // namespace convene::detail
