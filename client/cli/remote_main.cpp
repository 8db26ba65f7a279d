#include <unistd.h>

#include <algorithm>
#include <convene/remote.hpp>
#include <cstdlib>

#include "client/cli/program.hpp"

namespace convene::cli {
namespace {

template <class Leaseholder>
class RemoteHolding : public Holding {
 public:
  RemoteHolding(Leaseholder holder, std::string name, remote::Options options)
      : holder_(std::move(holder)), name_(std::move(name)), options_(std::move(options)) {}

  [[nodiscard]] detail::Deadline held_until() const override { return holder_.held_until(); }
  [[nodiscard]] std::stop_token lost() const override { return holder_.lost(); }

  void check() override {
    if (lost().stop_requested() || detail::Clock::now() >= held_until()) throw_loss(held_until());
  }

 protected:
  // The daemon only says that a lease is gone. If its time was not up, then most likely its object is gone.
  [[noreturn]] void throw_loss(detail::Deadline lease_end) const {
    if (detail::Clock::now() < lease_end && was_removed())
      shm::throw_error(Errc::removed, name_, "it was removed while in use; create it again");
    shm::throw_error(Errc::lease_expired, name_, "the lease was lost; check the daemon, or raise --ttl");
  }

  Leaseholder holder_;

 private:
  // A lost task leaves a failure on record, unless it can be replaced. So a group of our name that has
  // none is a new one.
  [[nodiscard]] bool was_removed() const {
    try {
      const Status status = remote::status(name_, options_);
      return status.kind == Kind::wait_group && status.failure_count == 0 &&
             status.replace_within.count() == 0;
    } catch (const Error& error) {
      return error.errc() == Errc::not_found || error.errc() == Errc::removed;
    }
  }

  std::string name_;
  remote::Options options_;
};

class RemoteTask final : public RemoteHolding<remote::Task> {
 public:
  using RemoteHolding::RemoteHolding;

  void finish(const Result& result) override {
    const detail::Deadline lease_end = held_until();
    try {
      result.failure ? holder_.fail(*result.failure) : holder_.done();
    } catch (const Error& error) {
      if (error.errc() != Errc::lease_expired) throw;
      throw_loss(lease_end);
    }
  }
};

class RemotePermit final : public RemoteHolding<remote::Permit> {
 public:
  using RemoteHolding::RemoteHolding;

  void finish(const Result& /*result*/) override { holder_.release(); }
  [[nodiscard]] std::vector<std::int64_t> slots() const override { return holder_.slots(); }
  [[nodiscard]] std::optional<std::uint64_t> token() const override { return holder_.token(); }
};

class RemoteMember final : public RemoteHolding<remote::Member> {
 public:
  using RemoteHolding::RemoteHolding;

  void finish(const Result& result) override {
    result.failure ? holder_.fail(*result.failure) : holder_.arrive_and_drop();
  }
  bool arrive(std::chrono::nanoseconds timeout, const std::stop_token& stop) override {
    return holder_.arrive_and_wait_for(timeout, stop);
  }
};

remote::Options remote_options(const Request& request) {
  remote::Options options{.address = request.server,
                          .insecure = request.insecure,
                          .ttl = request.ttl,
                          .appear_timeout = request.appear_timeout,
                          .reconnect_within = request.reconnect_within};
  // Unlike the library's options, each of these has its own default.
  const auto or_variable = [&](const std::string& given, const char* name) -> std::string {
    const char* value = given.empty() && !request.insecure ? std::getenv(name) : nullptr;
    return value != nullptr ? value : given;
  };
  options.tls = {or_variable(request.tls_certificate, "CONVENE_TLS_CERT"),
                 or_variable(request.tls_key, "CONVENE_TLS_KEY"),
                 or_variable(request.tls_authority, "CONVENE_TLS_CA")};
  // A short timeout also bounds the search for a daemon.
  const auto patience =
      std::clamp<std::chrono::nanoseconds>(request.timeout, std::chrono::seconds(2), options.retry_for);
  options.retry_for = request.retry_for.value_or(patience);
  return options;
}

class RemoteClient final : public ClientOver<remote::WaitGroup, remote::Barrier, remote::Semaphore,
                                             remote::Cond, remote::Options> {
 public:
  explicit RemoteClient(const Request& request) : ClientOver(request, remote_options(request)) {}

  [[nodiscard]] std::optional<std::chrono::nanoseconds> retry_for() const override {
    return options_.retry_for;
  }

  [[nodiscard]] std::unique_ptr<ObjectClient> sibling(const Request& request) const override {
    return std::make_unique<RemoteClient>(request);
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

  void set_text(const Text& text) override {
    remote::Shared<Text>::open_or_create(request_.name, text, lingering())
        .update([&](Text& value) { value = text; }, request_.timeout);
  }

  Text get_text(detail::Deadline deadline) override {
    const auto shared = remote::Shared<Text>::open(request_.name, options_);
    return shared.wait([&](const Text& text) { return !request_.wait || text[0] != '\0'; },
                       deadline - detail::Clock::now());
  }

  std::unique_ptr<Holding> acquire(std::string_view label) override {
    std::optional<remote::Permit> permit =
        semaphore_->try_acquire_for(request_.timeout, request_.take, label);
    return permit ? std::make_unique<RemotePermit>(std::move(*permit), request_.name, options_) : nullptr;
  }

  std::unique_ptr<Holding> join(std::string_view label) override {
    return std::make_unique<RemoteMember>(open_barrier().join(label), request_.name, options_);
  }

  std::unique_ptr<Holding> start(std::string_view label) override {
    return hold(group_->try_start_for(request_.timeout, label));
  }
  std::unique_ptr<Holding> claim(std::string_view label) override {
    return hold(group_->try_claim_for(request_.timeout, label));
  }

 private:
  std::unique_ptr<Holding> hold(std::optional<remote::Task> task) {
    if (!task) return nullptr;
    return std::make_unique<RemoteTask>(std::move(*task), request_.name, options_);
  }
};

}  // namespace
}  // namespace convene::cli

int main(int argc, char** argv) {
  using namespace convene::cli;
  // Without static destructors, since gRPC's threads are still running.
  _exit(convene::cli::main(argc, argv,
                           [](const Request& request) { return std::make_unique<RemoteClient>(request); }));
}
