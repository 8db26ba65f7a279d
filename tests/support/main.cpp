#include <gtest/gtest.h>
#include <unistd.h>

#include "tests/support/expect.hpp"
#include "tests/support/process.hpp"

namespace convene::test {
namespace {

// Carries a check that failed in a forked process over to the test, even if that process is killed later.
class ChildFailures final : public testing::EmptyTestEventListener {
  void OnTestStart(const testing::TestInfo& /*test*/) override { child_failures() = 0; }

  void OnTestPartResult(const testing::TestPartResult& result) override {
    if (result.failed() && ::getpid() != test_process_) ++child_failures();
  }

  void OnTestEnd(const testing::TestInfo& /*test*/) override {
    EXPECT_EQ(child_failures().load(), 0) << "checks failed in child processes";
  }

  pid_t test_process_ = ::getpid();
};

}  // namespace

testing::AssertionResult throws(Errc code, const std::function<void()>& action,
                                std::initializer_list<std::string_view> mentions) {
  try {
    action();
  } catch (const Error& error) {
    const std::string_view message = error.what();
    if (error.code() != code) {
      return testing::AssertionFailure()
             << "expected " << to_string(code) << ", got " << to_string(error.errc()) << ": " << message;
    }
    for (const std::string_view words : mentions) {
      if (message.find(words) == std::string_view::npos) {
        return testing::AssertionFailure() << "no mention of '" << words << "' in: " << message;
      }
    }
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << "expected " << to_string(code) << ", but nothing was thrown";
}

std::vector<Failure> failures_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const TaskFailed& error) {
    return error.failures();
  }
  return {};
}

}  // namespace convene::test

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  testing::UnitTest::GetInstance()->listeners().Append(new convene::test::ChildFailures);
  return RUN_ALL_TESTS();
}
