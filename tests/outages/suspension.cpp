// Preloaded into a client. Once the file $WOKEN exists, its clocks read as if the host had been suspended for
// a day: the boot clock has moved on, and the monotonic one has not.

#include <sys/syscall.h>
#include <unistd.h>

#include <cstdlib>
#include <ctime>

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" [[gnu::visibility("default")]] int clock_gettime(clockid_t clock, timespec* time) noexcept {
  const auto result = static_cast<int>(syscall(SYS_clock_gettime, clock, time));
  const char* woken = std::getenv("WOKEN");
  if (clock == CLOCK_BOOTTIME && woken != nullptr && access(woken, F_OK) == 0) time->tv_sec += 86'400;
  return result;
}
