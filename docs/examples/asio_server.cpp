// A server on Boost.Asio that awaits any number of groups on one thread. A client sends a group's name and a
// newline. When that group has finished, it gets "done", or else the report of who died.
//
//   asio_server /tmp/groups.sock &
//   echo build | nc -U /tmp/groups.sock

// Boost 1.74 forgets <utility>, and does not see that Clang has the standard's coroutines.
#include <utility>
#define BOOST_ASIO_HAS_CO_AWAIT 1
#define BOOST_ASIO_HAS_STD_COROUTINE 1

#include <fcntl.h>

#include <boost/asio/co_spawn.hpp>
#include <boost/asio/detached.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/local/stream_protocol.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/read_until.hpp>
#include <boost/asio/redirect_error.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/asio/write.hpp>
#include <convene/convene.hpp>
#include <iostream>
#include <string>

namespace {

namespace asio = boost::asio;
using asio::use_awaitable;
using Unix = asio::local::stream_protocol;

// Runs the poller's callbacks on Asio's thread.
asio::awaitable<void> dispatch_forever(convene::Poller& poller) {
  // A copy of the descriptor, since Asio closes what it is given.
  asio::posix::stream_descriptor events(co_await asio::this_coro::executor,
                                        fcntl(poller.fd(), F_DUPFD_CLOEXEC, 0));
  for (;;) {
    co_await events.async_wait(asio::posix::stream_descriptor::wait_read, use_awaitable);
    poller.dispatch();
  }
}

// Throws what `group.wait()` would. Every other wait of a Poller is wrapped in the same way.
asio::awaitable<void> async_wait(convene::Poller& poller, const convene::WaitGroup& group) {
  // The timer never expires. The callback cancels it, and so resumes this coroutine.
  asio::steady_timer sleep(co_await asio::this_coro::executor, asio::steady_timer::time_point::max());
  // What stands if Asio cancels the timer instead.
  std::exception_ptr outcome =
      std::make_exception_ptr(boost::system::system_error(asio::error::operation_aborted));
  // The Pending lives in the coroutine's frame, so destroying the coroutine cancels the wait.
  const convene::Pending pending = poller.wait(group, [&](std::exception_ptr error) {
    outcome = std::move(error);
    sleep.cancel();
  });
  boost::system::error_code cancelled;
  co_await sleep.async_wait(asio::redirect_error(use_awaitable, cancelled));
  if (outcome) std::rethrow_exception(outcome);
}

asio::awaitable<void> serve(convene::Poller& poller, Unix::socket client) {
  std::string request;
  const std::size_t length =
      co_await asio::async_read_until(client, asio::dynamic_buffer(request, 256), '\n', use_awaitable);
  std::string answer = "done";
  try {
    const auto group = convene::WaitGroup::open(request.substr(0, length - 1));
    co_await async_wait(poller, group);
  } catch (const convene::Error& error) {
    answer = error.what();
  }
  answer += '\n';
  co_await asio::async_write(client, asio::buffer(answer), use_awaitable);
}

asio::awaitable<void> accept_forever(convene::Poller& poller, Unix::acceptor listener) {
  for (;;) {
    Unix::socket client = co_await listener.async_accept(use_awaitable);
    asio::co_spawn(listener.get_executor(), serve(poller, std::move(client)), asio::detached);
  }
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) throw std::invalid_argument("usage: asio_server SOCKET");
  convene::Poller poller;
  asio::io_context loop;
  const auto rethrow = [](std::exception_ptr error) {
    if (error) std::rethrow_exception(std::move(error));
  };
  asio::co_spawn(loop, dispatch_forever(poller), rethrow);
  asio::co_spawn(loop, accept_forever(poller, Unix::acceptor(loop, Unix::endpoint(argv[1]))), rethrow);
  loop.run();
} catch (const std::exception& error) {
  std::cerr << "asio_server: " << error.what() << '\n';
  return 1;
}
