// Uses every kind of object, and catches an exception that the library throws.
#include <convene/convene.hpp>
#include <csignal>
#include <mutex>

#if defined(BOOST_VERSION) || defined(BOOST_CONFIG_HPP)
#error "convene's headers must show no Boost header"
#endif

int main() {
  const auto mutex = convene::Mutex::create();
  const std::lock_guard lock(mutex);
  convene::Cond::create().broadcast();

  const auto total = convene::Shared<int>::create("total", 0);
  const auto group = convene::WaitGroup::create();
  group.spawn([&] { *total.lock() += 7; });
  group.spawn([] { std::raise(SIGKILL); }, "victim");
  try {
    group.wait();
  } catch (const convene::TaskFailed& failed) {
    const bool named =
        failed.code() == convene::Errc::task_failed && failed.failures().at(0).label == "victim";
    return named && *total.lock() == 7 ? 0 : 1;
  }
  return 1;
}
