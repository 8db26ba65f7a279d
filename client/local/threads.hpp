#pragma once

#include <csignal>
#include <string_view>
#include <system_error>
#include <thread>

#include "shm/base/text.hpp"

namespace convene::detail {

/// Lets a new thread begin with all signals blocked, so that it takes none that the application should get.
class SignalsBlocked {
 public:
  SignalsBlocked() {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before_);
  }
  SignalsBlocked(const SignalsBlocked&) = delete;
  SignalsBlocked& operator=(const SignalsBlocked&) = delete;
  ~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

 private:
  sigset_t before_{};
};

/// Runs `body` on such a thread, which nobody joins. `name` is the object's, for an error.
template <class Body>
void start_thread(std::string_view name, Body body) {
  try {
    const SignalsBlocked blocked;
    std::thread(std::move(body)).detach();
  } catch (const std::system_error& error) {
    errno = error.code().value();
    shm::throw_errno(name, "start a thread");
  }
}

}  // namespace convene::detail
