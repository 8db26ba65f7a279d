// A thread that exits halfway through an update must not commit it.
#include <pthread.h>

#include <convene/convene.hpp>
#include <thread>

int main() {
  const auto value = convene::Shared<int>::create("", 0);
  std::thread([&] {
    auto guard = value.lock();
    *guard = 1;
    pthread_exit(nullptr);
  }).join();
  return *value.lock();
}
