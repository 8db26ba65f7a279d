#include "tests/library/wait_group_suite.hpp"
#include "tests/support/temp_dir.hpp"

namespace convene::test {

struct LocalGroups {
  static constexpr bool local = true;
  static WaitGroup create(std::string_view name, std::int64_t count) {
    return WaitGroup::create(name, count);
  }
  static WaitGroup open_or_create(std::string_view name, std::int64_t count) {
    return WaitGroup::open_or_create(name, count);
  }
  static WaitGroup open(std::string_view name, std::chrono::nanoseconds appear_timeout) {
    return WaitGroup::open(name, {.appear_timeout = appear_timeout});
  }
  static void remove(std::string_view name) { convene::remove(name); }

  TempDir directory;
};

INSTANTIATE_TYPED_TEST_SUITE_P(ThreadsLocal, AnyWaitGroup, LocalGroups);

}  // namespace convene::test
