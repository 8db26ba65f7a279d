#include "daemon/base/log.hpp"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "tests/support/process.hpp"

namespace convene::test {
namespace {

TEST(Log, AReaderThatFellBehindGetsTheLatestLinesAndTheNumberDropped) {
  constexpr int lines = 30'000;
  std::array<int, 2> log{};
  ASSERT_EQ(pipe2(log.data(), O_CLOEXEC), 0);
  fcntl(log[0], F_SETFL, O_NONBLOCK);
  const Handshake logged;
  const Child writer([&] {
    dup2(log[1], STDERR_FILENO);
    daemon::start_log("info");
    for (int line = 1; line <= lines; ++line) daemon::log_info("line " + std::to_string(line));
    logged.post();
    static_cast<void>(eventually([] {
      daemon::report_dropped_lines();
      return false;
    }));
  });
  logged.wait();

  std::string text;
  const std::string_view notice = " lines of this log were dropped";
  ASSERT_TRUE(eventually([&] {
    std::array<char, 1 << 16> buffer{};
    for (ssize_t size = 0; (size = read(log[0], buffer.data(), buffer.size())) > 0;) {
      text.append(buffer.data(), static_cast<std::size_t>(size));
    }
    return text.find(notice) != std::string::npos && text.ends_with('\n');
  }));
  for (const int end : log) close(end);
  const int dropped = std::stoi(text.substr(text.rfind(' ', text.find(notice) - 1)));
  EXPECT_EQ(std::ranges::count(text, '\n') - 1 + dropped, lines);
  EXPECT_NE(text.find("line " + std::to_string(lines) + '\n'), std::string::npos);
}

}  // namespace
}  // namespace convene::test
