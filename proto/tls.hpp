#pragma once

#include <filesystem>
#include <memory>

namespace grpc {
class ChannelCredentials;
class ServerCredentials;
}  // namespace grpc

namespace convene::wire {

/// PEM files. One that cannot be read or used is `invalid_argument`.
struct TlsFiles {
  std::filesystem::path certificate{};
  std::filesystem::path key{};
  std::filesystem::path authority{};  ///< Who must have signed the peer's certificate.

  [[nodiscard]] bool empty() const { return certificate.empty() && key.empty() && authority.empty(); }
};

/// Mutual TLS, which needs all three files.
std::shared_ptr<grpc::ServerCredentials> server_credentials(const TlsFiles& files);

/// Plain text if `files` is empty. Without an authority, the system's are trusted.
std::shared_ptr<grpc::ChannelCredentials> channel_credentials(const TlsFiles& files);

}  // namespace convene::wire
