#pragma once

// What the verbs need of the library, in shared memory or through a daemon.

#include <chrono>
#include <convene/objects.hpp>
#include <memory>
#include <optional>
#include <stop_token>
#include <string_view>
#include <vector>

#include "client/cli/request.hpp"

namespace convene::cli {

/// What a supervisor holds while CMD runs.
class Holding {
 public:
  virtual ~Holding() = default;

  /// Until when it is ours, even if this process is stopped from now on.
  [[nodiscard]] virtual detail::Deadline held_until() const { return detail::never; }
  /// Stops when `check` has news. Without one, only calling `check` now and then tells.
  [[nodiscard]] virtual std::stop_token lost() const { return {}; }
  /// Throws if it is no longer ours: `removed` if that is because its object is gone.
  virtual void check() = 0;
  /// Gives it up. `failure` is empty if CMD succeeded.
  virtual void finish(const std::optional<std::string>& failure) = 0;
};

/// Stands for the one object that the command line names.
class Backend {
 public:
  virtual ~Backend() = default;

  /// How long a call may look for a daemon. Empty in shared memory, where nobody has to answer.
  [[nodiscard]] virtual std::optional<std::chrono::nanoseconds> retry_for() const = 0;

  virtual void remove() = 0;
  virtual Status status() = 0;
  virtual std::vector<Status> list(std::vector<UnusableFile>& unusable) = 0;
  /// How many files it deleted. Empty where a daemon sees to that.
  virtual std::optional<std::size_t> collect_garbage() = 0;

  /// Returns the name.
  virtual std::string create_group() = 0;
  /// Comes before all that follows.
  virtual void open_group() = 0;
  virtual Status group_status() = 0;
  virtual void add(std::int64_t delta) = 0;
  virtual std::vector<Failure> clear_failures() = 0;
  virtual bool wait_for(std::chrono::nanoseconds timeout, const WaitOptions& how) = 0;
  virtual std::unique_ptr<Holding> start(std::string_view label) = 0;
  virtual std::unique_ptr<Holding> claim(std::string_view label) = 0;
};

/// The calls that `convene::WaitGroup` and `convene::remote::WaitGroup` have in common.
template <class WaitGroup, class Options>
class BackendOver : public Backend {
 public:
  BackendOver(Request request, Options options)
      : request_(std::move(request)), options_(std::move(options)) {}

  std::string create_group() override {
    const std::string& name = request_.name;
    if (request_.exist_ok && !name.empty())
      return WaitGroup::open_or_create(name, request_.count, options_).name();
    return WaitGroup::create(name, request_.count, options_).name();
  }

  void open_group() override { group_ = WaitGroup::open(request_.name, options_); }
  Status group_status() override { return group_->status(); }
  void add(std::int64_t delta) override { group_->add(delta); }
  std::vector<Failure> clear_failures() override { return group_->clear_failures(); }
  bool wait_for(std::chrono::nanoseconds timeout, const WaitOptions& how) override {
    return group_->wait_for(timeout, how);
  }

 protected:
  Request request_;
  Options options_;
  std::optional<WaitGroup> group_;
};

}  // namespace convene::cli
