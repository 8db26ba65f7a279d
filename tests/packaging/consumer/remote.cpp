// Calls a daemon that is not there, and catches the library's exception.
#include <convene/remote.hpp>

int main() {
  try {
    convene::remote::WaitGroup::create("group", 0, {.address = "unix:./nobody", .retry_for = {}});
  } catch (const convene::Error& error) {
    return error.code() == convene::Errc::unavailable ? 0 : 1;
  }
  return 1;
}
