#pragma once

#include <ctime>
#include <filesystem>
#include <memory>
#include <string>

namespace grpc {
class ChannelCredentials;
}  // namespace grpc

namespace convene::wire {

/// PEM files. One that cannot be read or used is `invalid_argument`.
struct TlsFiles {
  std::filesystem::path certificate{};
  std::filesystem::path key{};
  std::filesystem::path authority{};  ///< Who must have signed the peer's certificate.

  [[nodiscard]] bool empty() const { return certificate.empty() && key.empty() && authority.empty(); }
};

/// The text of such files. Empty for one that was not given.
struct TlsTexts {
  std::string certificate{};
  std::string key{};
  std::string authority{};
  std::time_t expiry = 0;  ///< Of the certificate.
};

/// Reads the files that are given, and checks that they are usable and belong together.
TlsTexts read_tls(const TlsFiles& files);

/// Plain text if `files` is empty. Without an authority, the system's are trusted.
std::shared_ptr<grpc::ChannelCredentials> channel_credentials(const TlsFiles& files);

}  // namespace convene::wire
