#include <unistd.h>

#include <algorithm>
#include <convene/remote.hpp>

#include "client/cli/commands.hpp"

namespace convene::cli {
namespace {

class RemoteBackend final : public BackendOver<remote::WaitGroup, remote::Task, remote::Options> {
 public:
  using BackendOver::BackendOver;

  void remove() override { remote::remove(name_, options_); }
  Status status() override { return remote::status(name_, options_); }
  std::vector<Status> list() override { return remote::list(options_); }

  std::optional<std::size_t> collect_garbage() override {
    list();  // Fails if no daemon is there.
    return std::nullopt;
  }

  std::chrono::nanoseconds check_task() override {
    if (!task_.lost().stop_requested()) return options_.ttl;
    throw Error(
        Errc::lease_expired,
        '"' + printable(name_) +
            "\": the task's lease was lost; check the daemon and that the group exists, or raise --ttl");
  }

  std::stop_token task_lost() override { return task_.lost(); }
};

std::unique_ptr<Backend> connect_to_daemon(const Request& request) {
  remote::Options options{.address = request.server,
                          .insecure = request.insecure,
                          .ttl = request.ttl,
                          .linger = request.linger,
                          .appear_timeout = request.appear_timeout};
  options.tls = {request.tls_certificate, request.tls_key, request.tls_authority};
  // A short timeout also bounds the search for a daemon.
  const auto patience =
      std::clamp<std::chrono::nanoseconds>(request.timeout, std::chrono::seconds(2), options.retry_for);
  options.retry_for = request.retry_for.value_or(patience);
  return std::make_unique<RemoteBackend>(request.name, request.count, request.exist_ok, std::move(options));
}

}  // namespace
}  // namespace convene::cli

// Without static destructors, since gRPC's threads are still running.
int main(int argc, char** argv) { _exit(convene::cli::main(argc, argv, convene::cli::connect_to_daemon)); }
