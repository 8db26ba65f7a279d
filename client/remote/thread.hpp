#pragma once

#include <string_view>
#include <system_error>
#include <thread>

#include "shm/base/text.hpp"

namespace convene::remote {

/// Runs `body` on a new thread, or throws `limit_reached` about `subject`.
template <class Body>
std::jthread make_thread(std::string_view subject, Body body) {
  try {
    return std::jthread(std::move(body));
  } catch (const std::system_error& error) {
    shm::throw_error(
        Errc::limit_reached, subject,
        "cannot start a thread: " + error.code().message() + "; free memory, or check `ulimit -a`");
  }
}

/// The same, and detaches it.
template <class Body>
void start_thread(std::string_view subject, Body body) {
  make_thread(subject, std::move(body)).detach();
}

}  // namespace convene::remote
