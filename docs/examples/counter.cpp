// Three processes wait until a shared counter passes 100, while a fourth raises it.

#include <convene/convene.hpp>
#include <iostream>

int main() try {
  const auto counter = convene::Shared<int>::create("", 0);
  const auto changed = convene::Cond::create();
  const auto everybody = convene::WaitGroup::create();

  for (int watcher = 1; watcher <= 3; ++watcher) {
    everybody.spawn([&] {
      auto guard = counter.lock();
      changed.wait(guard, [&] { return *guard > 100; });
      std::cout << "watcher " << watcher << " saw " << *guard << '\n';
    });
  }
  everybody.spawn([&] {
    for (int step = 0; step <= 100; ++step) {
      ++*counter.lock();
      changed.broadcast();
    }
  });
  everybody.wait({.fail_fast = true});
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
