#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <convene/convene.hpp>
#include <optional>
#include <string>
#include <vector>

#include "tests/support/daemon.hpp"
#include "tests/support/process.hpp"
#include "tests/support/temp_dir.hpp"

namespace convene::test {

using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;
using Words = std::vector<std::string>;

/// Runs in a scratch directory, with a directory of objects of its own and the programs on $PATH.
class Cli : public testing::Test {
 protected:
  Cli();
  ~Cli() override;

  static Words convene(Words arguments);
  static Outcome call(const Words& arguments) { return run(convene(arguments)); }
  static Outcome shell(const std::string& script) { return run({"bash", "-ec", script}); }

  /// Whether the command exits so, and says each of `mentions` on standard error.
  static testing::AssertionResult exits(int status, const Words& arguments, const Words& mentions = {});

  /// The numbers on the first line of a file, once that line is whole.
  static std::vector<pid_t> await_pids(const std::string& file);
  static void await_waiters(const std::string& name, std::int64_t count);

  TempDir scratch_;
  TempDir objects_;

 private:
  std::filesystem::path previous_directory_ = std::filesystem::current_path();
  std::string previous_path_;
};

/// The parameter says whether commands go through a daemon.
class CliBothWays : public Cli, public testing::WithParamInterface<bool> {
 protected:
  CliBothWays();

  std::optional<Daemon> daemon_;
};

/// A command that writes "KEEPER SHELL STAGE ORPHAN DETACHED" to the file `pids`, and then sleeps: a shell, a
/// stage of its pipeline, a process whose parent is gone, and one in a session of its own.
Words with_process_tree(Words arguments);

/// Not even as zombies.
bool are_gone(const std::vector<pid_t>& pids);

}  // namespace convene::test
