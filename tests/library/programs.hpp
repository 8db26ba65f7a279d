#pragma once

// For the tests of `exec`.

#include <csignal>
#include <fstream>
#include <iterator>
#include <sstream>

#include "tests/library/fixture.hpp"

namespace convene::test {

using Command = std::vector<std::string>;

inline Command shell(const std::string& script) { return {"sh", "-c", script}; }
inline Command long_sleep() { return {"sleep", "100"}; }

inline auto failed(pid_t pid, const std::string& label, const std::string& reason) {
  return failure_is(pid, label, reason, false, "");
}

/// Whether it has also been reaped.
inline bool is_gone(pid_t pid) { return ::kill(pid, 0) != 0; }

/// Kills a program when the test ends, however that ends.
struct Running {
  pid_t pid;
  ~Running() {
    ::kill(pid, SIGKILL);
    EXPECT_TRUE(eventually([&] {
      std::ifstream status("/proc/" + std::to_string(pid) + "/stat");
      std::string line;
      return !std::getline(status, line) || line.find(") Z ") != std::string::npos;
    }));
  }
};

class Exec : public InTempDir {
 protected:
  [[nodiscard]] std::string file(const std::string& name, const std::string& text, fs::perms mode) const {
    write_file(dir() / name, text);
    fs::permissions(dir() / name, mode);
    return dir() / name;
  }

  /// A shell script that runs in the test's directory. `await FILE` waits there until the file exists.
  [[nodiscard]] Command script(const std::string& text) const {
    return shell(
        "await() { n=0; until test -e $1; do test $((n += 1)) -lt 4000 || exit 99; sleep 0.01; done; }; cd " +
        dir().path().string() + "; " + text);
  }

  /// The words of a file, once it has that many lines.
  [[nodiscard]] std::vector<std::string> words_in(const std::string& name, int lines = 1) const {
    EXPECT_TRUE(eventually([&] {
      return fs::exists(dir() / name) && std::ranges::count(read_file(dir() / name), '\n') >= lines;
    })) << name;
    std::istringstream text(read_file(dir() / name));
    return {std::istream_iterator<std::string>(text), {}};
  }
  [[nodiscard]] pid_t pid_in(const std::string& name) const { return std::stoi(words_in(name).at(0)); }

  const WaitGroup group_ = WaitGroup::create("group");
};

}  // namespace convene::test
