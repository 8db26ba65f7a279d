// A program for the tests of `until_ready`.
//
//   stay        says that it is ready, and runs on
//   as-nobody   says so as another user, and exits
//   start-one   starts a program `until_ready` itself
//   TEXT        sends TEXT with a NUL for each "~", and exits without waiting

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <convene/convene.hpp>
#include <cstdlib>

int main(int /*argc*/, char** argv) {
  const std::string_view what = argv[1];
  if (what == "as-nobody") return setuid(65'534) == 0 && convene::notify_ready() ? 0 : 1;
  if (what == "stay") return convene::notify_ready() ? static_cast<int>(sleep(100)) : 1;
  if (what == "start-one") {
    const auto group = convene::WaitGroup::create();
    group.exec({argv[0], "READY=1"}, {.until_ready = true});
    group.wait();
    return 0;
  }

  // As many libraries do, it takes the address for a path.
  sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
  std::string_view(secure_getenv("NOTIFY_SOCKET")).copy(address.sun_path, sizeof address.sun_path - 1);
  std::string text(what);
  std::ranges::replace(text, '~', '\0');
  const int line = socket(AF_UNIX, SOCK_DGRAM, 0);
  const auto* to = reinterpret_cast<const sockaddr*>(&address);
  return sendto(line, text.data(), text.size(), 0, to, sizeof address) < 0 ? 1 : 0;
}
