#include "tests/cli/fixture.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <iterator>
#include <sstream>

namespace convene::test {
namespace {

// Returns whether there were any.
bool kill_processes_in(const std::filesystem::path& directory) {
  bool found = false;
  for (const auto& entry : std::filesystem::directory_iterator("/proc")) {
    const auto pid = static_cast<pid_t>(std::strtol(entry.path().filename().c_str(), nullptr, 10));
    std::error_code gone;
    if (pid > 0 && std::filesystem::read_symlink(entry.path() / "cwd", gone) == directory)
      found = kill(pid, SIGKILL) == 0 || found;
  }
  return found;
}

}  // namespace

Cli::Cli(Route route, Words daemon_arguments)
    : deployment_(route, std::move(daemon_arguments)), previous_path_(std::getenv("PATH")) {
  setenv("PATH", (CONVENE_BIN_DIR ":" + previous_path_).c_str(), 1);
  setenv("TERM", "xterm", 1);
  setenv("CONVENE_SERVER", deployment_.address().c_str(), 1);
  for (const char* name :
       {"CONVENE_TLS_CERT", "CONVENE_TLS_KEY", "CONVENE_TLS_CA", "NOTIFY_SOCKET", "NO_COLOR"})
    unsetenv(name);
  // Whoever started the tests may ignore these, which the programs would respect.
  for (const int number : {SIGINT, SIGQUIT, SIGHUP, SIGPIPE, SIGTSTP}) signal(number, SIG_DFL);
  std::filesystem::current_path(scratch_.path());
}

Cli::~Cli() {
  std::filesystem::current_path(previous_directory_);
  EXPECT_TRUE(eventually([&] { return !kill_processes_in(scratch_.path()); }));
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

void Cli::create(const std::string& name, int count) {
  const Outcome outcome = call({"create", name, "--count", std::to_string(count)});
  if (outcome.status != 0) throw std::runtime_error(outcome.err);
}

json Cli::look(const std::string& name) {
  const Outcome outcome = call({"status", name, "--json", "--appear-timeout", "30"});
  if (outcome.status != 0) throw std::runtime_error(outcome.err);
  return json::parse(outcome.out);
}

void Cli::await_field(const std::string& name, const std::string& field, const json& value) {
  if (!eventually([&] { return look(name)[field] == value; }))
    throw std::runtime_error(field + " did not become " + value.dump() + " in " + look(name).dump());
}

std::vector<pid_t> Cli::await_pids(const std::string& file) {
  if (!eventually([&] { return std::filesystem::exists(file) && read_file(file).ends_with('\n'); })) {
    throw std::runtime_error("nobody wrote " + file);
  }
  std::istringstream line(read_file(file));
  return {std::istream_iterator<pid_t>(line), std::istream_iterator<pid_t>()};
}

INSTANTIATE_TEST_SUITE_P(, CliEveryRoute, testing::ValuesIn(all_routes), route_name);
INSTANTIATE_TEST_SUITE_P(, CliThroughDaemon, testing::ValuesIn(remote_routes), route_name);
INSTANTIATE_TEST_SUITE_P(, CliOnSharedMemory, testing::Values(Route::local, Route::shm), route_name);

std::string until_exists(const std::string& file) {
  return "turn=0; until test -e " + file + "; do test $((turn += 1)) -lt 3000 || exit 99; sleep 0.02; done";
}

Words with_gate(Words arguments, const std::string& gate, int code) {
  const std::string script =
      "echo $$ >" + gate + ".pid; " + until_exists(gate) + "; exit " + std::to_string(code);
  arguments.insert(arguments.end(), {"--", "sh", "-c", script});
  return arguments;
}

Words with_process_tree(Words arguments) {
  arguments.insert(arguments.end(), {"--", "sh", "-c", R"sh(
    orphan=$(sleep 100 >/dev/null & echo $!)
    echo $(setsid sh -c 'echo $$; exec sleep 100 >/dev/null' &) >server
    sleep 100 | sh -c "echo $PPID $$ \$\$ $orphan >pids; exec sleep 100")sh"});
  return arguments;
}

bool are_gone(const std::vector<pid_t>& pids) {
  return std::ranges::all_of(pids, [](pid_t pid) { return kill(pid, 0) != 0; });
}

char state_of(pid_t pid) {
  std::string line;
  std::getline(std::ifstream("/proc/" + std::to_string(pid) + "/stat"), line);
  return line.empty() ? '\0' : line[line.rfind(')') + 2];
}

}  // namespace convene::test
