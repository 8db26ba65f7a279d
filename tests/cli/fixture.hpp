#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <convene/convene.hpp>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "tests/support/deployment.hpp"
#include "tests/support/process.hpp"

namespace convene::test {

using nlohmann::json;
using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;
using Words = std::vector<std::string>;

/// Runs in a scratch directory, with the programs on $PATH and objects of its own, which `convene` reaches by
/// the given route. Whatever still runs in the scratch directory at the end is killed.
class Cli : public testing::Test {
 protected:
  explicit Cli(Route route = Route::local, Words daemon_arguments = {});
  ~Cli() override;

  static Words convene(Words arguments);
  static Outcome call(const Words& arguments) { return run(convene(arguments)); }
  static Outcome shell(const std::string& script) { return run({"bash", "-ec", script}); }

  /// Whether the command exits so, and says each of `mentions` on standard error.
  static testing::AssertionResult exits(int status, const Words& arguments, const Words& mentions = {});

  // These use the command line too, and so work on every route. They throw if they do not succeed.
  static void create(const std::string& name, int count = 0);
  static json look(const std::string& name);
  static void await_field(const std::string& name, const std::string& field, const json& value);

  /// The numbers on the first line of a file, once that line is whole.
  static std::vector<pid_t> await_pids(const std::string& file);

  [[nodiscard]] const TempDir& objects() const { return deployment_.directory(); }

  TempDir scratch_;
  Deployment deployment_;

 private:
  std::filesystem::path previous_directory_ = std::filesystem::current_path();
  std::string previous_path_;
};

template <int tag>
class CliOnRoutes : public Cli, public testing::WithParamInterface<Route> {
 protected:
  CliOnRoutes() : Cli(GetParam()) {}
};

using CliEveryRoute = CliOnRoutes<0>;
using CliThroughDaemon = CliOnRoutes<1>;
/// Locally and through a daemon, where the test can also use the objects through the library.
using CliOnSharedMemory = CliOnRoutes<2>;

/// Shell text that waits until the file exists, or fails after a minute or more.
std::string until_exists(const std::string& file);

/// Adds a command that writes its pid to "GATE.pid", and ends with `code` once the file `gate` exists.
Words with_gate(Words arguments, const std::string& gate = "gate", int code = 0);

/// Adds a command that writes "KEEPER SHELL STAGE ORPHAN" to the file `pids`, and then sleeps: a shell, a
/// stage of its pipeline, and a process whose parent is gone. It writes to `server` the pid of one more,
/// which has a session of its own.
Words with_process_tree(Words arguments);

/// Not even as zombies.
bool are_gone(const std::vector<pid_t>& pids);
/// As in /proc/PID/stat, such as 'S', 'T' or 'Z'. It is 0 if there is no such process.
char state_of(pid_t pid);

}  // namespace convene::test
