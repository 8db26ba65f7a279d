#include <sys/auxv.h>
#include <unistd.h>

#include <convene/convene.hpp>
#include <cstring>
#include <thread>

#include "client/cli/program.hpp"

namespace convene::cli {
namespace {

class LocalTask final : public Holding {
 public:
  LocalTask(Task task, WaitGroup&& group) : group_(std::move(group)), task_(std::move(task)) {}

  void check() override { static_cast<void>(group_.failed()); }  // The cheapest call that notices a removal.
  void finish(const Result& result) override { result.failure ? task_.fail(*result.failure) : task_.done(); }

 private:
  WaitGroup group_;
  Task task_;
};

class LocalPermit final : public Holding {
 public:
  explicit LocalPermit(Permit permit) : permit_(std::move(permit)) {}

  void check() override { permit_.check(); }
  void finish(const Result& /*result*/) override { permit_.release(); }
  [[nodiscard]] std::vector<std::int64_t> slots() const override { return permit_.slots(); }
  [[nodiscard]] std::optional<std::uint64_t> token() const override { return permit_.token(); }

 private:
  Permit permit_;
};

class LocalMember final : public Holding {
 public:
  LocalMember(Barrier barrier, std::string_view label)
      : barrier_(std::move(barrier)), member_(barrier_.join(label)) {}

  void check() override { static_cast<void>(barrier_.status()); }
  void finish(const Result& result) override {
    result.failure ? member_.fail(*result.failure) : member_.arrive_and_drop();
  }
  bool arrive(std::chrono::nanoseconds timeout, const std::stop_token& stop) override {
    return member_.arrive_and_wait_for(timeout, stop);
  }

 private:
  Barrier barrier_;
  Member member_;
};

class LocalClient final : public ClientOver<WaitGroup, Barrier, Semaphore, Cond, Options> {
 public:
  explicit LocalClient(const Request& request) : ClientOver(request, local_options(request)) {}

  [[nodiscard]] std::optional<std::chrono::nanoseconds> retry_for() const override { return std::nullopt; }

  [[nodiscard]] std::unique_ptr<ObjectClient> sibling(const Request& request) const override {
    return std::make_unique<LocalClient>(request);
  }

  void remove() override { convene::remove(request_.name, options_); }
  Status status() override { return convene::status(request_.name, options_); }
  std::vector<Status> list(std::vector<UnusableFile>& unusable) override {
    return convene::list(options_, &unusable);
  }
  std::vector<detail::User> users() override {
    return detail::users_of(request_.name, options_.directory, 1000);
  }
  std::optional<std::size_t> collect_garbage() override { return convene::collect_garbage(options_); }

  void set_text(const Text& text) override {
    *lock(Shared<Text>::open_or_create(request_.name, text, lingering()),
          detail::deadline_after(request_.timeout)) = text;
  }

  // Polls, as the wait for the name does, since a commit signals nobody.
  Text get_text(detail::Deadline deadline) override {
    const auto shared = Shared<Text>::open(request_.name, options_);
    for (;; std::this_thread::sleep_for(std::chrono::milliseconds(20))) {
      const Text text = *lock(shared, deadline);
      if (!request_.wait || text[0] != '\0') return text;
      if (detail::Clock::now() >= deadline) throw timeout_error(shared.status());
    }
  }

  std::unique_ptr<Holding> acquire(std::string_view label) override {
    std::optional<Permit> permit = semaphore_->try_acquire_for(request_.timeout, request_.take, label);
    return permit ? std::make_unique<LocalPermit>(std::move(*permit)) : nullptr;
  }

  std::unique_ptr<Holding> join(std::string_view label) override {
    return std::make_unique<LocalMember>(open_barrier(), label);
  }

  std::unique_ptr<Holding> start(std::string_view label) override {
    return hold(group_->try_start_for(request_.timeout, label));
  }
  std::unique_ptr<Holding> claim(std::string_view label) override {
    return hold(group_->try_claim_for(request_.timeout, label));
  }

 private:
  static Shared<Text>::Guard lock(const Shared<Text>& shared, detail::Deadline deadline) {
    if (auto guard = shared.try_lock_for(deadline - detail::Clock::now())) return std::move(*guard);
    throw timeout_error(shared.status());
  }

  std::unique_ptr<Holding> hold(std::optional<Task> task) {
    if (!task) return nullptr;
    return std::make_unique<LocalTask>(std::move(*task), std::move(*group_));
  }
};

[[noreturn]] void become_remote_program(char** argv) {
  // The path that we were started by, which needs no /proc.
  const std::filesystem::path home =
      std::filesystem::weakly_canonical(reinterpret_cast<const char*>(getauxval(AT_EXECFN))).parent_path();
  const std::filesystem::path installed = (home / CONVENE_LIBEXEC / "convene-remote").lexically_normal();
  execv((home / "convene-remote").c_str(), argv);
  execv(installed.c_str(), argv);
  throw Error(Errc::unavailable, "cannot use a daemon without \"" + printable(installed.native()) +
                                     "\": " + std::strerror(errno) + "; install convene again");
}

}  // namespace
}  // namespace convene::cli

int main(int argc, char** argv) {
  using namespace convene::cli;
  // Without static destructors, which threads that are still looking at the group might trip over.
  _exit(convene::cli::main(argc, argv, [argv](const Request& request) {
    if (!request.server.empty()) become_remote_program(argv);
    return std::make_unique<LocalClient>(request);
  }));
}
