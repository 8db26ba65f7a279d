// A remote worker or waiter in a process of its own, since gRPC does not survive the tests' forks.
//
//   remote_peer hold|wait|join NAME LABEL ADDRESS TTL_NS RETRY_NS CERTIFICATE KEY AUTHORITY
//
// A holder claims a task, says "holding", and "lost" if it comes to that, and is done at SIGUSR1. A member
// joins a barrier, says "holding", and arrives at SIGUSR1. The last line of each is "ok", or the error.

#include <convene/remote.hpp>
#include <csignal>
#include <iostream>

int main(int argc, char** argv) try {
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  sigset_t finish;
  sigemptyset(&finish);
  sigaddset(&finish, SIGUSR1);
  pthread_sigmask(SIG_BLOCK, &finish, nullptr);
  const auto duration = [&](std::size_t i) { return std::chrono::nanoseconds(std::stoll(arguments.at(i))); };
  const convene::remote::Options options{.address = arguments.at(3),
                                         .tls = {arguments.at(6), arguments.at(7), arguments.at(8)},
                                         .ttl = duration(4),
                                         .retry_for = duration(5)};
  const std::string& role = arguments.at(0);
  const auto hold = [&](const convene::remote::Leaseholder& holder) {
    const std::stop_callback tell(holder.lost(), [] { std::cout << "lost" << std::endl; });
    std::cout << "holding" << std::endl;
    int signal = 0;
    sigwait(&finish, &signal);
  };
  if (role == "wait") {
    convene::remote::WaitGroup::open(arguments.at(1), options).wait();
  } else if (role == "join") {
    auto member = convene::remote::Barrier::open(arguments.at(1), options).join(arguments.at(2));
    hold(member);
    member.arrive_and_wait();
  } else {
    auto task = convene::remote::WaitGroup::open(arguments.at(1), options).claim(arguments.at(2));
    hold(task);
    task.done();
  }
  std::cout << "ok" << std::endl;
} catch (const convene::Error& error) {
  std::cout << to_string(error.errc()) << ": " << error.what() << std::endl;
  return 1;
} catch (const std::exception& error) {
  std::cout << error.what() << std::endl;
  return 2;
}
