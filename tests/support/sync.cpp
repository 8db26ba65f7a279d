#include "tests/support/sync.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <ctime>
#include <system_error>
#include <thread>

namespace convene::test {

bool eventually(const std::function<bool()>& holds, std::chrono::nanoseconds limit) {
  using std::chrono::microseconds;
  const auto deadline = std::chrono::steady_clock::now() + limit;
  for (microseconds nap{20};; nap = std::min(nap * 2, microseconds{5000})) {
    const bool last_look = std::chrono::steady_clock::now() >= deadline;
    if (holds()) return true;
    if (last_look) return false;
    std::this_thread::sleep_for(nap);
  }
}

void hang() {
  // Even a process that nobody kills goes away in the end.
  std::this_thread::sleep_for(std::chrono::minutes(10));
  ::_exit(1);
}

void* map_scratch(std::size_t bytes) {
  void* memory = ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) throw std::system_error(errno, std::generic_category(), "map scratch memory");
  return memory;
}

void unmap_scratch(void* memory, std::size_t bytes) noexcept { ::munmap(memory, bytes); }

Handshake::Handshake() { ::sem_init(&*semaphore_, 1, 0); }

void Handshake::post(int times) const {
  for (int i = 0; i < times; ++i) ::sem_post(&*semaphore_);
}

void Handshake::wait(int times) const {
  for (int i = 0; i < times; ++i) {
    timespec deadline{};
    ::clock_gettime(CLOCK_MONOTONIC, &deadline);
    deadline.tv_sec += patience.count();
    while (::sem_clockwait(&*semaphore_, CLOCK_MONOTONIC, &deadline) != 0) {
      if (errno != EINTR) throw std::system_error(errno, std::generic_category(), "wait for a handshake");
    }
  }
}

}  // namespace convene::test
