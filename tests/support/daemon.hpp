#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tests/support/process.hpp"

namespace convene::test {

/// The path of the `convened` under test.
std::string daemon_program();

/// A real `convened --dir DIRECTORY ARGUMENTS...`, killed on destruction. Like any Child, it must be started
/// from a thread that outlives it.
class Daemon {
 public:
  /// Starts it. An argument `HOST:0` after `--listen` or `--metrics` picks a free port, which restarts keep.
  /// `prepare` runs in each new process just before the exec.
  explicit Daemon(std::filesystem::path directory, std::vector<std::string> arguments = {},
                  std::function<void()> prepare = {});
  Daemon(const Daemon&) = delete;
  Daemon& operator=(const Daemon&) = delete;
  ~Daemon();

  /// Returns once it serves. Throws, with its log, if it exits first.
  void start();
  void kill() { process().kill(); }
  /// SIGTERM. Returns its exit code.
  int terminate();
  /// SIGKILL, then `start`.
  void restart();

  Child& process() { return program_->process(); }
  /// What the latest process has logged so far.
  [[nodiscard]] std::string log() const { return program_->err(); }

  /// Waits for a service notification that holds `text`, and returns it whole. Throws after `patience`.
  std::string await_notification(std::string_view text);

  /// The gRPC target of its unix socket.
  [[nodiscard]] std::string address() const;
  /// HOST:PORT, as bound.
  [[nodiscard]] const std::string& tcp_address() const { return tcp_address_; }
  [[nodiscard]] const std::string& metrics_address() const { return metrics_address_; }

 private:
  void pass_on_sanitizer_report() const;
  std::string pin_port(const std::string& option, const std::string& key, const std::string& notification);

  std::filesystem::path directory_;
  std::vector<std::string> arguments_;
  std::function<void()> prepare_;
  int notifications_ = -1;
  std::string tcp_address_;
  std::string metrics_address_;
  std::optional<Program> program_;
};

}  // namespace convene::test
