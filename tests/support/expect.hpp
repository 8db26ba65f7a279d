#pragma once

#include <gmock/gmock.h>
#include <unistd.h>

#include <convene/error.hpp>
#include <functional>
#include <initializer_list>
#include <string_view>

namespace convene::test {

/// Whether `action` throws a convene::Error with that code, and a message that holds all of `mentions`.
testing::AssertionResult throws(Errc code, const std::function<void()>& action,
                                std::initializer_list<std::string_view> mentions = {});

/// The failures of the TaskFailed that `action` throws. None if it returns.
std::vector<Failure> failures_of(const std::function<void()>& action);

/// Matches a Failure of any time.
template <class Pid, class Label, class Reason, class Address>
auto failure_is(Pid pid, Label label, Reason reason, bool lost, Address address) {
  return testing::FieldsAre(pid, label, reason, lost, address, testing::_, testing::_, testing::_);
}

}  // namespace convene::test

/// EXPECT_ERRC(not_found, WaitGroup::open("missing"));
#define EXPECT_ERRC(code, ...) \
  EXPECT_TRUE(::convene::test::throws(::convene::Errc::code, [&] { static_cast<void>(__VA_ARGS__); }))

#define SKIP_UNLESS_ROOT() \
  if (::geteuid() != 0) GTEST_SKIP() << "needs root"
