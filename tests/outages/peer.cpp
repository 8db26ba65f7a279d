// The C++ client of the outage scenarios. fixture.hpp says what it does.

#include <convene/remote.hpp>
#include <csignal>
#include <iostream>
#include <thread>

namespace {

using namespace convene;

void hold(const remote::Leaseholder& holder, const std::string& gate) {
  std::cout << "holding" << std::endl;
  while (!std::filesystem::exists(gate) && !holder.lost().stop_requested()) usleep(10'000);
}

std::stop_token stop_at_sigint() {
  sigset_t interrupt;
  sigemptyset(&interrupt);
  sigaddset(&interrupt, SIGINT);
  pthread_sigmask(SIG_BLOCK, &interrupt, nullptr);
  const std::stop_source source;
  std::thread([interrupt, stop = source]() mutable {
    int number = 0;
    sigwait(&interrupt, &number);
    stop.request_stop();
  }).detach();
  return source.get_token();
}

int act(const std::vector<std::string>& arguments) {
  const std::stop_token stop = stop_at_sigint();
  const auto duration = [&](std::size_t index) {
    return std::chrono::seconds(std::stoi(arguments.at(index)));
  };
  const std::string& verb = arguments.at(0);
  const std::string& name = arguments.at(1);
  remote::Options options{.ttl = duration(3), .retry_for = duration(4)};
  if (arguments.size() > 6) options.reconnect_within = duration(6);
  if (verb == "wait")
    return remote::WaitGroup::open(name, options).wait_for(duration(2), {.stop = stop}) ? 0 : 124;
  if (verb == "run") {
    auto task = remote::WaitGroup::open(name, options).try_claim_for(duration(2), "", stop);
    if (!task) return 124;
    hold(*task, arguments.at(5));
    task->done();
    return 0;
  }
  auto permit = remote::Semaphore::open_or_create(name, 1, options).try_acquire_for(duration(2), "", stop);
  if (!permit) return 124;
  if (stop.stop_requested()) return 130;
  hold(*permit, arguments.at(5));
  permit->check();
  permit->release();
  return 0;
}

}  // namespace

int main(int argc, char** argv) try {
  return act({argv + 1, argv + argc});
} catch (const convene::Error& error) {
  std::cerr << error.what() << '\n';
  const Errc code = error.errc();
  if (code == Errc::invalid_argument) return 2;
  if (code == Errc::cancelled) return 130;
  return code == Errc::unavailable || code == Errc::lease_expired ? 4 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
