#pragma once

// What the commands need of the library, in shared memory or through a daemon.

#include <chrono>
#include <convene/options.hpp>
#include <convene/status.hpp>
#include <memory>
#include <optional>
#include <stop_token>
#include <string_view>
#include <vector>

namespace convene::cli {

/// Stands for the one object that the command line names, and for at most one task on it.
class Backend {
 public:
  virtual ~Backend() = default;

  /// Returns the name.
  virtual std::string create() = 0;
  virtual void remove() = 0;
  virtual Status status() = 0;
  virtual std::vector<Status> list() = 0;
  /// How many files it deleted. Empty where a daemon sees to that.
  virtual std::optional<std::size_t> collect_garbage() = 0;

  /// Comes before all that follows.
  virtual void open() = 0;
  virtual Status group_status() = 0;
  virtual void add(std::int64_t delta) = 0;
  virtual std::vector<Failure> clear_failures() = 0;
  virtual bool wait_for(std::chrono::nanoseconds timeout, const WaitOptions& how) = 0;

  virtual void start(std::string_view label) = 0;
  virtual void claim(std::string_view label) = 0;
  virtual void finish(const std::optional<std::string>& failure) = 0;
  /// Throws if the task has ended without us. Else returns how long it can last if this process is stopped.
  virtual std::chrono::nanoseconds check_task() = 0;
  /// May stop sooner than `check_task` is next called.
  virtual std::stop_token task_lost() { return {}; }
};

/// The calls that `convene::WaitGroup` and `convene::remote::WaitGroup` have in common.
template <class WaitGroup, class Task, class Options>
class BackendOver : public Backend {
 public:
  BackendOver(std::string name, std::int64_t first_count, bool exist_ok, Options options)
      : name_(std::move(name)),
        options_(std::move(options)),
        first_count_(first_count),
        exist_ok_(exist_ok) {}

  std::string create() override {
    if (exist_ok_ && !name_.empty()) return WaitGroup::open_or_create(name_, first_count_, options_).name();
    return WaitGroup::create(name_, first_count_, options_).name();
  }

  void open() override { group_ = WaitGroup::open(name_, options_); }
  Status group_status() override { return group_->status(); }
  void add(std::int64_t delta) override { group_->add(delta); }
  std::vector<Failure> clear_failures() override { return group_->clear_failures(); }
  bool wait_for(std::chrono::nanoseconds timeout, const WaitOptions& how) override {
    return group_->wait_for(timeout, how);
  }

  void start(std::string_view label) override { task_ = group_->start(label); }
  void claim(std::string_view label) override { task_ = group_->claim(label); }
  void finish(const std::optional<std::string>& failure) override {
    failure ? task_.fail(*failure) : task_.done();
  }

 protected:
  std::string name_;
  Options options_;
  std::optional<WaitGroup> group_;
  Task task_;

 private:
  std::int64_t first_count_;
  bool exist_ok_;
};

}  // namespace convene::cli
