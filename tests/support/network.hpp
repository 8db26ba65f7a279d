#pragma once

// Links that fail, hosts of the tests' own, and certificates for them.

#include <sys/socket.h>

#include <filesystem>

#include "tests/support/process.hpp"

namespace convene::test {

/// Throws, with its output, unless the program succeeds.
void must_run(const std::vector<std::string>& argv, const std::function<void()>& prepare = {});

/// `attach` is `bind` or `connect`. -1 if that fails.
int unix_socket(const std::string& path, int (*attach)(int, const sockaddr*, socklen_t));

/// A unix socket that leads to a server's, and can fail. It carries one connection at a time.
class Link {
 public:
  Link(std::string address, std::string server);

  [[nodiscard]] const std::string& address() const { return address_; }
  /// From now on requests arrive, and answers vanish.
  void drop_answers() { *mute_ = true; }
  /// Breaks the connection, and refuses new ones until `restore`.
  void cut() { relay_.reset(); }
  void restore();

 private:
  std::string address_;
  std::string server_;
  Scratch<std::atomic<bool>> mute_;
  std::optional<Child> relay_;
};

/// Two new network namespaces with a link between them. This thread, and what it starts, is at 10.0.0.1 while
/// this lives, and the far host is 10.0.0.2. Throws std::system_error where namespaces cannot be made.
class LinkedHosts {
 public:
  LinkedHosts();

  /// For a process's `prepare`.
  [[nodiscard]] std::function<void()> enter_far() const;
  /// Runs `action` with this thread on the far host.
  void on_far(const std::function<void()>& action) const;
  /// "up" or "down".
  void set_link(const std::string& state);

 private:
  struct Host {
    Host();
    Host(const Host&) = delete;
    Host& operator=(const Host&) = delete;
    ~Host();

    int previous;
    int descriptor = -1;
  };

  Host far_;
  Host near_;
};

struct Certificates {
  std::filesystem::path certificate;
  std::filesystem::path key;
  std::filesystem::path authority;
};

/// A new authority in `directory`, and a certificate from it for daemon.test, 127.0.0.1 and `host`, good for
/// either end.
Certificates make_certificates(const std::filesystem::path& directory, const std::string& host);

/// One more from that authority, with the common name `name`.
Certificates issue_certificate(const std::filesystem::path& directory, const std::string& name,
                               const std::string& host);

}  // namespace convene::test
