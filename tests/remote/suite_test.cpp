#include "tests/library/wait_group_suite.hpp"
#include "tests/remote/fixture.hpp"

namespace convene::test {

struct RemoteGroups : Server {
  static constexpr bool local = false;
  remote::WaitGroup create(std::string_view name, std::int64_t count) {
    return remote::WaitGroup::create(name, count, options);
  }
  remote::WaitGroup open_or_create(std::string_view name, std::int64_t count) {
    return remote::WaitGroup::open_or_create(name, count, options);
  }
  remote::WaitGroup open(std::string_view name, std::chrono::nanoseconds appear_timeout) {
    remote::Options waiting = options;
    waiting.appear_timeout = appear_timeout;
    return remote::WaitGroup::open(name, waiting);
  }
  void remove(std::string_view name) { remote::remove(name, options); }
};

INSTANTIATE_TYPED_TEST_SUITE_P(Remote, AnyWaitGroup, RemoteGroups);

}  // namespace convene::test
