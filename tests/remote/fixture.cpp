#include "tests/remote/fixture.hpp"

namespace convene::test {

remote::Options with_ttl(remote::Options options, std::chrono::nanoseconds ttl) {
  options.ttl = ttl;
  return options;
}

std::future<bool> blocked_waiter(const remote::WaitGroup& group) {
  auto released = std::async(std::launch::async, [&group] { return group.wait_for(patience); });
  EXPECT_TRUE(eventually([&] { return group.status().waiters > 0; }));
  return released;
}

testing::Matcher<const Failure&> lost_lease(const std::string& label, const std::string& address) {
  return failure_is(0, label, testing::HasSubstr("lease"), true, testing::HasSubstr(address));
}

Peer::Peer(const std::string& role, const std::string& name, const std::string& label,
           const remote::Options& options, const std::function<void()>& prepare)
    : Program({REMOTE_PEER_PATH, role, name, label, options.address, std::to_string(options.ttl.count()),
               std::to_string(options.retry_for.count()), options.tls.certificate, options.tls.key,
               options.tls.authority},
              prepare) {}

testing::AssertionResult Peer::says(std::string_view text) {
  const auto said = [&] { return out().find(text) != std::string::npos; };
  if (eventually([&] { return said() || !process().running(); }) && said())
    return testing::AssertionSuccess();
  return testing::AssertionFailure() << "it said: " << out() << err();
}

Link link_to(const Server& server, const std::string& name) {
  return {server.directory / name, server.directory / ".convened.sock"};
}

remote::Tls make_certificates(const std::filesystem::path& directory) {
  const Certificates files = make_certificates(directory, "10.0.0.1");
  return {files.certificate, files.key, files.authority};
}

std::vector<std::string> listen_with_tls(const std::string& host, const remote::Tls& files) {
  return {"--listen",  host + ":0", "--tls-cert", files.certificate,
          "--tls-key", files.key,   "--tls-ca",   files.authority};
}

}  // namespace convene::test
