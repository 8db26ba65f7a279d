#pragma once

#include <string_view>
#include <system_error>
#include <thread>

#include "client/remote/errors.hpp"

namespace convene::remote {

/// Runs `body` on a detached thread, or throws `limit_reached` about `subject`.
template <class Body>
void start_thread(std::string_view subject, Body body) {
  try {
    std::thread(std::move(body)).detach();
  } catch (const std::system_error& error) {
    throw_error(Errc::limit_reached, subject,
                "cannot start a thread: " + error.code().message() + "; free memory, or check `ulimit -a`");
  }
}

}  // namespace convene::remote
