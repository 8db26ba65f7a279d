// Runs the two example servers, which speak the same protocol.

#include <sys/socket.h>
#include <sys/un.h>

#include <list>

#include "tests/library/fixture.hpp"

namespace convene::test {
namespace {

class LineClient {
 public:
  LineClient(const fs::path& path, const std::string& request) {
    sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
    path.string().copy(address.sun_path, sizeof address.sun_path - 1);
    EXPECT_TRUE(eventually(
        [&] { return connect(socket_, reinterpret_cast<sockaddr*>(&address), sizeof address) == 0; }));
    const timeval limit{.tv_sec = patience.count(), .tv_usec = 0};
    setsockopt(socket_, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit);
    EXPECT_EQ(dprintf(socket_, "%s\n", request.c_str()), std::ssize(request) + 1);
    shutdown(socket_, SHUT_WR);
  }
  LineClient(const LineClient&) = delete;
  LineClient& operator=(const LineClient&) = delete;
  ~LineClient() { close(socket_); }

  [[nodiscard]] std::string answer() const {
    std::string text(4096, '\0');
    text.resize(
        static_cast<std::size_t>(std::max<ssize_t>(recv(socket_, text.data(), text.size(), MSG_WAITALL), 0)));
    return text;
  }

 private:
  int socket_ = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
};

class ExampleServer : public InTempDir, public testing::WithParamInterface<const char*> {};

TEST_P(ExampleServer, AnswersManyClientsFromOneThread) {
  const auto good = WaitGroup::create("good", 1);
  const auto bad = WaitGroup::create("bad");
  Child worker([&] {
    const Task task = bad.start("gzip");
    hang();
  });
  ASSERT_TRUE(eventually([&] { return bad.status().count == 1; }));
  const fs::path path = dir() / ".socket";
  Program server({GetParam(), path});

  std::list<LineClient> patient;
  for (int client = 0; client < 50; ++client) patient.emplace_back(path, "good");
  const LineClient unlucky(path, "bad");
  ASSERT_TRUE(eventually([&] { return good.status().waiters == 50 && bad.status().waiters == 1; }));
  const fs::path threads = "/proc/" + std::to_string(server.process().pid()) + "/task";
  EXPECT_EQ(std::distance(fs::directory_iterator(threads), {}), 1);
  patient.pop_back();  // One gives up.
  EXPECT_THAT(LineClient(path, "absent").answer(), HasSubstr("\"absent\""));

  worker.kill();
  EXPECT_THAT(unlucky.answer(), testing::AllOf(HasSubstr("\"gzip\""), HasSubstr("was lost")));
  good.done();
  good.add(1);  // A zero counts though the group is reused at once.
  for (const LineClient& client : patient) EXPECT_EQ(client.answer(), "done\n");
  EXPECT_TRUE(server.process().running()) << server.err();
}

INSTANTIATE_TEST_SUITE_P(, ExampleServer, testing::Values(EPOLL_SERVER, ASIO_SERVER),
                         [](const auto& server) { return fs::path(server.param).filename().string(); });

}  // namespace
}  // namespace convene::test
