#include "daemon/shm/bus_guard.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdint>

namespace convene::daemon {
namespace {

void map_zeros(int signal_number, siginfo_t* info, void* /*context*/) {
  const int saved_errno = errno;
  const auto page_bytes = static_cast<std::uintptr_t>(getpagesize());
  auto* page = reinterpret_cast<void*>(reinterpret_cast<std::uintptr_t>(info->si_addr) & -page_bytes);
  if (info->si_code != BUS_ADRERR || mmap(page, page_bytes, PROT_READ | PROT_WRITE,
                                          MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == MAP_FAILED) {
    std::signal(signal_number, SIG_DFL);
    std::raise(signal_number);
  }
  errno = saved_errno;
}

}  // namespace

void survive_truncation() {
  struct sigaction action {};
  action.sa_sigaction = map_zeros;
  action.sa_flags = SA_SIGINFO;
  sigaction(SIGBUS, &action, nullptr);
}

}  // namespace convene::daemon
