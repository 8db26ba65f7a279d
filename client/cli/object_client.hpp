#pragma once

// What the verbs need of the library, in shared memory or through a daemon.

#include <array>
#include <chrono>
#include <convene/objects.hpp>
#include <memory>
#include <optional>
#include <stop_token>
#include <string_view>
#include <vector>

#include "client/cli/request.hpp"
#include "client/local/users.hpp"
#include "shm/base/once.hpp"

namespace convene::cli {

/// How CMD did.
struct Result {
  std::optional<std::string> failure;
  bool was_killed = false;     ///< It died of a signal, and so may have left its work half done.
  bool was_cut_short = false;  ///< Its supervisor was asked to stop, or it cannot be run at all.
};

/// What a supervisor holds while CMD runs: a task, a permit, a Mutex or a place at a barrier.
class Holding {
 public:
  virtual ~Holding() = default;

  /// Until when it is ours, even if this process is stopped from now on.
  [[nodiscard]] virtual detail::Deadline held_until() const { return detail::never; }
  /// Stops when `check` has news. Without one, only calling `check` now and then tells.
  [[nodiscard]] virtual std::stop_token lost() const { return {}; }
  /// Throws if it is no longer ours: `removed` if that is because its object is gone.
  virtual void check() = 0;
  /// Gives it up.
  virtual void finish(const Result& result) = 0;
  /// For $CONVENE_SLOT and $CONVENE_TOKEN.
  [[nodiscard]] virtual std::vector<std::int64_t> slots() const { return {}; }
  [[nodiscard]] virtual std::optional<std::uint64_t> token() const { return std::nullopt; }
  /// For a place at a barrier. False at the timeout.
  virtual bool arrive(std::chrono::nanoseconds /*timeout*/, const std::stop_token& /*stop*/) { return false; }
};

/// The Shared of `set` and `get`. A shorter text is filled up with NULs.
using Text = std::array<char, 4096>;

/// For the objects in shared memory.
inline Options local_options(const Request& request) {
  return {.directory = request.directory, .appear_timeout = request.appear_timeout};
}

/// The same for a kind that no daemon serves. Throws if one is named.
inline Options shared_memory_options(const Request& request, Kind kind) {
  if (request.server.empty()) return local_options(request);
  shm::throw_error(Errc::invalid_argument, request.name,
                   std::string(kind == Kind::queue ? "a Queue" : "a Mutex") +
                       " cannot be used through a daemon; run this on its host, with --dir");
}

/// Stands for the one object that the command line names.
class ObjectClient {
 public:
  virtual ~ObjectClient() = default;

  /// How long a call may look for a daemon. Empty in shared memory, where nobody has to answer.
  [[nodiscard]] virtual std::optional<std::chrono::nanoseconds> retry_for() const = 0;

  /// A client of the same sort, for another object.
  [[nodiscard]] virtual std::unique_ptr<ObjectClient> sibling(const Request& request) const = 0;

  virtual void remove() = 0;
  virtual Status status() = 0;
  virtual std::vector<Status> list(std::vector<UnusableFile>& unusable) = 0;
  /// Some of the processes that have it open. None through a daemon.
  virtual std::vector<detail::User> users() { return {}; }
  /// How many files it deleted. Empty where a daemon sees to that.
  virtual std::optional<std::size_t> collect_garbage() = 0;

  virtual void signal() = 0;
  virtual void broadcast() = 0;
  /// Both throw `timed_out`.
  virtual void set_text(const Text& text) = 0;
  virtual Text get_text(detail::Deadline deadline) = 0;

  /// Opens the semaphore, or makes it.
  virtual void open_semaphore() = 0;
  /// Null at the timeout.
  virtual std::unique_ptr<Holding> acquire(std::string_view label) = 0;

  /// Opens the barrier, or makes it if the command line says how, and takes a place.
  virtual std::unique_ptr<Holding> join(std::string_view label) = 0;

  /// Changes a semaphore's slots or a group's limit.
  virtual void resize(Kind kind, std::int64_t size) = 0;

  /// Returns the name.
  virtual std::string create_group() = 0;
  /// One of these comes before all that follows. The second opens or makes the group of a `once`.
  virtual void open_group() = 0;
  virtual void open_once() = 0;
  virtual bool failed() = 0;
  virtual Status group_status() = 0;
  virtual void add(std::int64_t delta) = 0;
  virtual void expect(std::string_view member) = 0;
  virtual std::vector<Failure> clear_failures() = 0;
  virtual bool wait_for(std::chrono::nanoseconds timeout, const WaitOptions& how) = 0;
  /// Both are null if there is no room under the limit by the timeout.
  virtual std::unique_ptr<Holding> start(std::string_view label) = 0;
  virtual std::unique_ptr<Holding> claim(std::string_view label) = 0;
};

/// The calls that the local and the remote classes have in common.
template <class WaitGroup, class Barrier, class Semaphore, class Cond, class Options>
class ClientOver : public ObjectClient {
 public:
  ClientOver(Request request, Options options) : request_(std::move(request)), options_(std::move(options)) {}

  void signal() override { Cond::open(request_.name, options_).signal(); }
  void broadcast() override { Cond::open(request_.name, options_).broadcast(); }

  void open_semaphore() override {
    Options options = lingering(forever);
    // A semaphore that would be too small for `--take` must not be made.
    if (request_.take > request_.slots.value_or(1)) semaphore_ = Semaphore::open(request_.name, options);
    if (request_.slots) {
      semaphore_ = Semaphore::open_or_create(request_.name, *request_.slots, options);
      return;
    }
    // With no `--slots` any size will do. Whoever gave `--appear-timeout` expects somebody else to make it.
    try {
      semaphore_ = request_.appear_timeout.count() > 0 ? Semaphore::open(request_.name, options)
                                                       : Semaphore::open_or_create(request_.name, 1, options);
    } catch (const Error& error) {
      if (error.errc() != Errc::wrong_kind) throw;
      options.appear_timeout = {};
      semaphore_ = Semaphore::open(request_.name, options);
    }
  }

  void resize(Kind kind, std::int64_t size) override {
    kind == Kind::wait_group ? WaitGroup::open(request_.name, options_).resize(size)
                             : Semaphore::open(request_.name, options_).resize(size);
  }

  std::string create_group() override {
    Options options = lingering(std::chrono::hours(24));
    options.limit = request_.limit;
    options.replace_within = request_.replace_within;
    const std::string& name = request_.name;
    if (request_.exist_ok && !name.empty())
      return WaitGroup::open_or_create(name, request_.members, request_.count, options).name();
    return WaitGroup::create(name, request_.members, request_.count, options).name();
  }

  void open_group() override { group_ = WaitGroup::open(request_.name, options_); }
  void open_once() override { group_ = detail::open_once<WaitGroup>(request_.name, lingering()); }
  bool failed() override { return group_->failed(); }
  Status group_status() override { return group_->status(); }
  void add(std::int64_t delta) override { group_->add(delta); }
  void expect(std::string_view member) override { group_->expect(member); }
  std::vector<Failure> clear_failures() override { return group_->clear_failures(); }
  bool wait_for(std::chrono::nanoseconds timeout, const WaitOptions& how) override {
    return group_->wait_for(timeout, how);
  }

 protected:
  /// The options for a call that may make the object. `usual` applies without `--linger`.
  [[nodiscard]] Options lingering(std::optional<std::chrono::nanoseconds> usual = std::nullopt) const {
    Options options = options_;
    options.linger = request_.linger ? request_.linger : usual;
    return options;
  }

  Barrier open_barrier() {
    const Options options = lingering(std::chrono::hours(24));
    if (request_.parties) return Barrier::open_or_create(request_.name, *request_.parties, options);
    if (request_.members.empty()) return Barrier::open(request_.name, options);
    return Barrier::open_or_create(request_.name, request_.members, options);
  }

  Request request_;
  Options options_;
  std::optional<WaitGroup> group_;
  std::optional<Semaphore> semaphore_;
};

}  // namespace convene::cli
