#pragma once

#include <etcd_api.grpc.pb.h>
#include <grpcpp/channel.h>

#include <deque>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "tests/support/daemon.hpp"
#include "tests/support/temp_dir.hpp"

namespace convene::test {

struct MemberPlace {
  std::string host{};             ///< Empty for `own_loopback`.
  std::function<void()> enter{};  ///< Runs just before the exec.
};

struct ClusterOptions {
  std::vector<MemberPlace> members = std::vector<MemberPlace>(3);
  std::filesystem::path parent = "/dev/shm";  ///< For the members' data, 128 MB each.
  std::vector<std::string> tls_arguments{};
};

/// Real etcd members, with their default timing. Each also listens on a unix socket, through which the
/// methods here reach it whatever happens to the network.
class Cluster {
 public:
  /// Returns once every member serves.
  explicit Cluster(ClusterOptions options = {});
  Cluster(const Cluster&) = delete;
  Cluster& operator=(const Cluster&) = delete;
  ~Cluster();

  [[nodiscard]] std::string endpoint(std::size_t member) const;
  /// All of them, beginning with that member's.
  [[nodiscard]] std::string endpoints(std::size_t first = 0) const;
  [[nodiscard]] std::filesystem::path socket(std::size_t member) const;

  void kill(std::size_t member) { members_.at(member).reset(); }
  void start(std::size_t member);
  /// Waits for there to be one.
  [[nodiscard]] std::size_t leader() const;
  /// -1 if the member does not answer.
  [[nodiscard]] double metric(std::size_t member, const std::string& name) const;

  /// These go through member 0, and throw if it does not serve within `patience`.
  etcdserverpb::TxnResponse transact(const etcdserverpb::TxnRequest& request, std::size_t member = 0) const;
  [[nodiscard]] etcdserverpb::RangeResponse under(const std::string& prefix) const;
  void put(const std::string& key, const std::string& value) const;
  [[nodiscard]] std::int64_t revision() const { return under("none/").header().revision(); }
  /// Ends a lease before its time.
  void revoke(std::int64_t lease) const;
  /// Drops all history.
  void compact() const;

 private:
  [[nodiscard]] std::string peer_url(std::size_t member) const;
  void call(std::size_t member,
            const std::function<grpc::Status(etcdserverpb::KV::Stub&, grpc::ClientContext&)>& attempt) const;

  ClusterOptions options_;
  std::filesystem::path directory_;
  std::deque<std::optional<Program>> members_;
};

/// A `convened --etcd` in a directory of its own.
struct EtcdDaemon {
  explicit EtcdDaemon(const std::string& endpoints, std::vector<std::string> arguments = {});

  TempDir directory;
  Daemon daemon;
};

/// An address on the loopback interface that no other process's tests use.
std::string own_loopback();

/// A plain connection that no other shares.
std::shared_ptr<grpc::Channel> own_channel(const std::string& target);

}  // namespace convene::test
