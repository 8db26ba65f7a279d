#pragma once

#include <memory>
#include <vector>

#include "proto/tls.hpp"

namespace grpc {
class ServerCredentials;
namespace experimental {
class TlsCredentialsOptions;
}
}  // namespace grpc

namespace convene::daemon {

/// The daemon's TLS credentials, which can be read again while it runs.
///
/// gRPC can only take new certificates from files that it polls, and it would take a broken one too. So it is
/// given copies in memory, and a copy is replaced only by text that has been checked.
class Certificates {
 public:
  /// These throw `invalid_argument` for a file that cannot be used. A server demands its clients'
  /// certificates.
  std::shared_ptr<grpc::ServerCredentials> for_server(const wire::TlsFiles& files);
  std::shared_ptr<grpc::ChannelCredentials> for_client(const wire::TlsFiles& files);

  /// Reads every file again, and logs the outcome. New connections use them within a second, and open ones
  /// stay. A set of files that cannot be used keeps what it had.
  void reload() const;

 private:
  struct Source {
    wire::TlsFiles files;
    int certificate = -1;  // Descriptors of the copies.
    int key = -1;
    int authority = -1;
  };

  void add(const wire::TlsFiles& files, grpc::experimental::TlsCredentialsOptions& options);

  std::vector<Source> sources_;
};

}  // namespace convene::daemon
