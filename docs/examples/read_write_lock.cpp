// A semaphore as a read-write lock. One reader is killed while it reads, and the writer gets in all the same.

#include <unistd.h>

#include <convene/convene.hpp>
#include <csignal>
#include <iostream>

int main() try {
  constexpr int most_readers = 64;
  const auto index = convene::Semaphore::create("", most_readers);
  const auto reading = convene::WaitGroup::create("", 2);
  const auto readers = convene::WaitGroup::create();

  const auto read = [&] {
    const convene::Permit shared = index.acquire("reader");
    reading.done();
    if (shared.slot() == 0) {
      reading.wait();
      kill(getpid(), SIGKILL);
    }
  };
  readers.spawn(read);
  readers.spawn(read);
  reading.wait();

  const convene::Permit exclusive = index.acquire(most_readers, "writer");
  std::cout << "the writer holds " << exclusive.slots().size() << " slots\n";
  if (!index.try_acquire("reader")) std::cout << "a reader has to wait\n";

  try {
    readers.wait();
  } catch (const convene::TaskFailed& report) {
    std::cerr << report.what() << '\n';
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
