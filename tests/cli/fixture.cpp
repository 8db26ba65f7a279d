#include "tests/cli/fixture.hpp"

#include <algorithm>
#include <cstdlib>
#include <iterator>
#include <sstream>

namespace convene::test {

Cli::Cli() : previous_path_(std::getenv("PATH")) {
  setenv("PATH", (CONVENE_BIN_DIR ":" + previous_path_).c_str(), 1);
  setenv("TERM", "xterm", 1);
  for (const char* name : {"CONVENE_SERVER", "CONVENE_TLS_CERT", "CONVENE_TLS_KEY", "CONVENE_TLS_CA"}) {
    unsetenv(name);
  }
  // Whoever started the tests may ignore these, which the programs would respect.
  for (const int number : {SIGINT, SIGQUIT, SIGHUP, SIGPIPE, SIGTSTP}) signal(number, SIG_DFL);
  std::filesystem::current_path(scratch_.path());
}

// Removing the groups ends the commands that still run in the background.
Cli::~Cli() {
  for (const Status& object : list()) remove(object.name);
  std::filesystem::current_path(previous_directory_);
  setenv("PATH", previous_path_.c_str(), 1);
}

Words Cli::convene(Words arguments) {
  arguments.insert(arguments.begin(), "convene");
  return arguments;
}

testing::AssertionResult Cli::exits(int status, const Words& arguments, const Words& mentions) {
  const Outcome outcome = call(arguments);
  const auto is_said = [&](const std::string& words) { return outcome.err.find(words) != std::string::npos; };
  if (outcome.status == status && std::ranges::all_of(mentions, is_said)) return testing::AssertionSuccess();
  return testing::AssertionFailure() << testing::PrintToString(arguments) << " exited with " << outcome.status
                                     << " and said: " << outcome.err;
}

std::vector<pid_t> Cli::await_pids(const std::string& file) {
  if (!eventually([&] { return std::filesystem::exists(file) && read_file(file).ends_with('\n'); })) {
    throw std::runtime_error("nobody wrote " + file);
  }
  std::istringstream line(read_file(file));
  return {std::istream_iterator<pid_t>(line), std::istream_iterator<pid_t>()};
}

void Cli::await_waiters(const std::string& name, std::int64_t count) {
  if (!eventually([&] { return status(name).waiters == count; })) throw std::runtime_error("nobody waits");
}

CliBothWays::CliBothWays() {
  if (!GetParam()) return;
  daemon_.emplace(objects_.path());
  setenv("CONVENE_SERVER", daemon_->address().c_str(), 1);
}

INSTANTIATE_TEST_SUITE_P(, CliBothWays, testing::Bool(),
                         [](const auto& remote) { return remote.param ? "Remote" : "Local"; });

Words with_process_tree(Words arguments) {
  arguments.insert(arguments.end(), {"--", "sh", "-c", R"sh(
    orphan=$(sleep 100 >/dev/null & echo $!)
    detached=$(setsid sh -c 'echo $$; exec sleep 100 >/dev/null' &)
    sleep 100 | sh -c "echo $PPID $$ \$\$ $orphan $detached >pids; exec sleep 100")sh"});
  return arguments;
}

bool are_gone(const std::vector<pid_t>& pids) {
  return std::ranges::all_of(pids, [](pid_t pid) { return kill(pid, 0) != 0; });
}

}  // namespace convene::test
