// The C++ peer of test_languages.py, which describes what it does.

#include <unistd.h>

#include <convene/convene.hpp>
#include <iostream>

int main(int argc, char** argv) try {
  const std::string label = argc > 1 ? argv[1] : "";
  const auto total = convene::Shared<std::int64_t>::open("total");
  convene::Task task = convene::WaitGroup::open("tasks").claim(label);
  convene::Member me = convene::Barrier::open("step").join(label);
  convene::Permit permit = convene::Semaphore::open("slots").acquire(label);
  *total.lock() += 1;
  me.arrive_and_wait();
  std::cout << "ready" << std::endl;

  if (std::string order; std::getline(std::cin, order) && order == "hold") {
    const auto guard = total.lock();
    *guard += 1000;
    std::cout << "holding" << std::endl;
    for (;;) pause();
  }
  try {
    me.arrive_and_wait();
  } catch (const convene::TaskFailed& error) {
    std::cout << error.failures().front().label << std::endl;
  }
  *total.lock() += 1;
  permit.release();
  task.done();
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
