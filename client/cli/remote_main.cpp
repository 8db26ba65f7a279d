#include <unistd.h>

#include <algorithm>
#include <convene/remote.hpp>

#include "client/cli/program.hpp"

namespace convene::cli {
namespace {

class RemoteTask final : public Holding {
 public:
  RemoteTask(remote::Task task, std::string name, remote::Options options)
      : task_(std::move(task)), name_(std::move(name)), options_(std::move(options)) {}

  [[nodiscard]] detail::Deadline held_until() const override { return task_.held_until(); }
  [[nodiscard]] std::stop_token lost() const override { return task_.lost(); }

  void check() override {
    if (lost().stop_requested() || detail::Clock::now() >= held_until()) throw_loss(held_until());
  }

  void finish(const std::optional<std::string>& failure) override {
    const detail::Deadline lease_end = held_until();
    try {
      failure ? task_.fail(*failure) : task_.done();
    } catch (const Error& error) {
      if (error.errc() != Errc::lease_expired) throw;
      throw_loss(lease_end);
    }
  }

 private:
  // The daemon only says that a lease is gone. If its time was not up, then most likely its group is gone.
  [[noreturn]] void throw_loss(detail::Deadline lease_end) const {
    const std::string subject = '"' + printable(name_) + "\": ";
    if (detail::Clock::now() < lease_end && was_removed())
      throw Error(Errc::removed, subject + "it was removed while in use; create it again");
    throw Error(Errc::lease_expired, subject + "the lease was lost; check the daemon, or raise --ttl");
  }

  // A lost lease leaves a failure on record, so a group of our name that has none is a new one.
  [[nodiscard]] bool was_removed() const {
    try {
      return remote::status(name_, options_).failure_count == 0;
    } catch (const Error& error) {
      return error.errc() == Errc::not_found || error.errc() == Errc::removed;
    }
  }

  remote::Task task_;
  std::string name_;
  remote::Options options_;
};

remote::Options remote_options(const Request& request) {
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
  return options;
}

class RemoteBackend final : public BackendOver<remote::WaitGroup, remote::Options> {
 public:
  explicit RemoteBackend(const Request& request) : BackendOver(request, remote_options(request)) {}

  [[nodiscard]] std::optional<std::chrono::nanoseconds> retry_for() const override {
    return options_.retry_for;
  }

  void remove() override { remote::remove(request_.name, options_); }
  Status status() override { return remote::status(request_.name, options_); }
  std::vector<Status> list(std::vector<UnusableFile>& /*unusable*/) override {
    return remote::list(options_);
  }

  std::optional<std::size_t> collect_garbage() override {
    remote::list(options_);  // Fails if no daemon is there.
    return std::nullopt;
  }

  std::unique_ptr<Holding> start(std::string_view label) override { return hold(group_->start(label)); }
  std::unique_ptr<Holding> claim(std::string_view label) override { return hold(group_->claim(label)); }

 private:
  std::unique_ptr<Holding> hold(remote::Task task) {
    return std::make_unique<RemoteTask>(std::move(task), request_.name, options_);
  }
};

}  // namespace
}  // namespace convene::cli

int main(int argc, char** argv) {
  using namespace convene::cli;
  // Without static destructors, since gRPC's threads are still running.
  _exit(convene::cli::main(argc, argv,
                           [](const Request& request) { return std::make_unique<RemoteBackend>(request); }));
}
