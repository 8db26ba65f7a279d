#pragma once

#include <semaphore.h>

#include <chrono>
#include <cstddef>
#include <functional>
#include <new>
#include <utility>

namespace convene::test {

/// Bounds every wait that is expected to end. Long, because the machine may be badly overloaded.
inline constexpr std::chrono::seconds patience{40};

/// Polls until `holds` is true. False if it still is not after `limit`.
[[nodiscard]] bool eventually(const std::function<bool()>& holds, std::chrono::nanoseconds limit = patience);

/// Sleeps until the process is killed, which a Child is when its test ends.
[[noreturn]] void hang();

void* map_scratch(std::size_t bytes);
void unmap_scratch(void* memory, std::size_t bytes) noexcept;

/// A `T` in memory that children forked later share. Its destructor is not run.
template <class T>
class Scratch {
 public:
  Scratch() : value_(new (map_scratch(sizeof(T))) T{}) {}
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() { unmap_scratch(value_, sizeof(T)); }

  T& operator*() const { return *value_; }
  T* operator->() const { return value_; }

 private:
  T* value_;
};

/// A counting signal between threads, or between a process and the children that it forks later.
class Handshake {
 public:
  Handshake();

  void post(int times = 1) const;
  /// Takes that many posts. Throws if one does not come within `patience`.
  void wait(int times = 1) const;

 private:
  Scratch<sem_t> semaphore_;
};

}  // namespace convene::test
