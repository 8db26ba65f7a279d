// A program for the tests of `until_ready`.
//
//   stay        says that it is ready, and runs on
//   as-nobody   says so as another user, and exits
//   TEXT        sends TEXT as it is, and exits without waiting

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <convene/convene.hpp>
#include <cstdlib>

int main(int /*argc*/, char** argv) {
  const std::string_view what = argv[1];
  if (what == "as-nobody") return setuid(65'534) == 0 && convene::notify_ready() ? 0 : 1;
  if (what == "stay") return convene::notify_ready() ? static_cast<int>(sleep(100)) : 1;

  const std::string_view name = secure_getenv("NOTIFY_SOCKET");
  sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
  name.substr(1).copy(address.sun_path + 1, name.size());
  const auto size = static_cast<socklen_t>(sizeof address.sun_family + name.size());
  const int line = socket(AF_UNIX, SOCK_DGRAM, 0);
  return sendto(line, what.data(), what.size(), 0, reinterpret_cast<const sockaddr*>(&address), size) < 0 ? 1
                                                                                                          : 0;
}
