#include "tests/outages/fixture.hpp"

namespace convene::test {

Client::Client(std::string its_name, const TempDir& directory, const Daemon& daemon)
    : name(std::move(its_name)),
      gate(directory / ("." + name + ".gate")),
      link(directory / ("." + name + ".sock"), daemon.address().substr(std::string_view("unix:").size())) {}

void Client::start(const Command& command) {
  const std::string timeout = std::to_string(command.timeout.count());
  const std::string ttl = std::to_string(command.ttl.count());
  const std::string retry_for = std::to_string(command.retry_for.count());
  std::vector<std::string> argv{BIN_DIR "/outage-" + name, command.verb, name, timeout, ttl, retry_for, gate};
  const std::string reconnect_within = std::to_string(command.reconnect_within.value_or(0s).count());
  if (command.reconnect_within) argv.push_back(reconnect_within);
  if (name == "python") {
    argv.front() = PYTHON_PEER_PATH;
    argv.insert(argv.begin(), PYTHON_PATH);
  } else if (name == "shell") {
    argv = {std::string(BIN_DIR) + "/convene",
            command.verb,
            name,
            "--timeout",
            timeout,
            "--ttl",
            ttl,
            "--retry-for",
            retry_for};
    if (command.reconnect_within) argv.insert(argv.end(), {"--reconnect-within", reconnect_within});
    const std::string hold = "echo holding; until [ -e \"$0\" ]; do sleep 0.1; done";
    if (command.verb != "wait") argv.insert(argv.end(), {"--", "sh", "-c", hold, gate});
  }
  program.emplace(argv, [this] {
    signal(SIGINT, SIG_DFL);
    for (const auto& [variable, value] : environment) setenv(variable.c_str(), value.c_str(), 1);
  });
}

testing::AssertionResult Client::holds() {
  const auto said = [&] { return program->out().starts_with("holding"); };
  if (eventually([&] { return said() || !program->process().running(); }) && said())
    return testing::AssertionSuccess();
  return testing::AssertionFailure() << name << " holds nothing: " << program->err();
}

testing::AssertionResult Client::exits(ExitCode code, const std::string& words) {
  if (!eventually([&] { return !program->process().running(); }))
    return testing::AssertionFailure() << name << " hangs: " << program->err();
  const int status = program->process().wait();
  if (status == code && program->err().find(words) != std::string::npos) return testing::AssertionSuccess();
  return testing::AssertionFailure() << name << " exited with " << status << ": " << program->err();
}

Outages::Outages()
    : etcd(GetParam() == Route::etcd ? std::optional<SingleEtcd>(std::in_place) : std::nullopt),
      daemon(directory.path(), on_back_end("/ours/")),
      options{.address = daemon.address(), .ttl = 1h, .retry_for = patience} {
  if (etcd) second.emplace(second_directory.path(), on_back_end("/ours/"));
  for (const char* name : {"cpp", "python", "go", "shell"}) {
    clients.emplace_back(name, directory, second ? *second : daemon);
  }
  point_at(daemon.address());
}

std::vector<std::string> Outages::on_back_end(const std::string& prefix,
                                              std::vector<std::string> more) const {
  more.insert(more.end(), {"--log-level", "debug"});
  if (etcd) more.insert(more.end(), {"--etcd", etcd->endpoint(), "--etcd-prefix", prefix});
  return more;
}

void Outages::point_at(const std::string& addresses) {
  const std::string_view mark = "LINK";
  for (Client& client : clients) {
    std::string& server = client.environment["CONVENE_SERVER"] = addresses;
    if (const std::size_t at = server.find(mark); at != std::string::npos)
      server.replace(at, mark.size(), client.link.address());
  }
}

void Outages::start_all(const Command& command) {
  for (Client& client : clients) client.start(command);
}

void Outages::expect_all_hold() {
  for (Client& client : clients) EXPECT_TRUE(client.holds());
}

void Outages::expect_all_exit(ExitCode code, const std::string& words) {
  for (Client& client : clients) EXPECT_TRUE(client.exits(code, words));
}

void Outages::open_gates() {
  for (const Client& client : clients) client.open_gate();
}

std::vector<remote::WaitGroup> Outages::make_groups() {
  std::vector<remote::WaitGroup> groups;
  for (const Client& client : clients) groups.push_back(remote::WaitGroup::create(client.name, 1, options));
  return groups;
}

void Outages::take_locks() {
  for (const Client& client : clients) {
    permits[client.name] = remote::Semaphore::open_or_create(client.name, 1, options).acquire();
  }
}

// On an overloaded machine the timeout may pass first, which proves nothing. Then all begins again with a
// longer one.
void Outages::during_timed_locks(const std::function<void(Client&, remote::Permit&)>& event) {
  for (const std::chrono::seconds timeout : {2s, 6s, 20s}) {
    take_locks();
    const auto too_late = detail::Clock::now() + timeout;
    const auto in_time = [&] { return detail::Clock::now() < too_late; };
    start_all({.verb = "lock", .timeout = timeout});
    for (Client& client : clients) {
      ASSERT_TRUE(
          eventually([&] { return remote::status(client.name, options).waiters == 1 || !in_time(); }));
      event(client, permits[client.name]);
    }
    if (in_time()) return;
    permits.clear();
    for (Client& client : clients) {
      client.program.reset();
      client.link.restore();
      remote::remove(client.name, options);
    }
  }
  FAIL() << "the clients never began to wait";
}

void Outages::await_all(std::int64_t Status::*field, std::int64_t value) {
  for (const Client& client : clients) {
    EXPECT_TRUE(eventually([&] { return remote::status(client.name, options).*field == value; }))
        << client.name;
  }
}

void Outages::await_attached(const Daemon& server) {
  for (const Client& client : clients) {
    const std::string line = '"' + client.name + "\": a lease is attached";
    EXPECT_TRUE(eventually([&] { return server.log().find(line) != std::string::npos; })) << client.name;
  }
}

}  // namespace convene::test
