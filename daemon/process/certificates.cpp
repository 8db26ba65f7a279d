#include "daemon/process/certificates.hpp"

#include <fcntl.h>
#include <grpcpp/security/credentials.h>
#include <grpcpp/security/server_credentials.h>
#include <sys/mman.h>
#include <unistd.h>

#include "daemon/base/log.hpp"
#include "daemon/base/metrics.hpp"
#include "shm/base/text.hpp"

namespace convene::daemon {
namespace {

namespace tls = grpc::experimental;

constexpr unsigned poll_interval_s = 1;

// A descriptor of a file in memory.
int copy_of(const std::string& text) {
  const int copy = memfd_create("pem", MFD_CLOEXEC);
  if (copy >= 0 && write(copy, text.data(), text.size()) == std::ssize(text)) return copy;
  if (copy >= 0) close(copy);
  throw Error(Errc::limit_reached, "cannot copy a TLS file into memory; raise `ulimit -n` or `ulimit -f`");
}

// gRPC opens the copy by its number each time, so it reads either the old text or the new, whole.
void replace_copy(int copy, const std::string& text) {
  const int fresh = copy_of(text);
  dup3(fresh, copy, O_CLOEXEC);
  close(fresh);
}

// Empty, as gRPC expects, for a file that was not given.
std::string path_of_copy(int copy, const std::string& text) {
  return text.empty() ? "" : "/proc/self/fd/" + std::to_string(copy);
}

}  // namespace

std::shared_ptr<grpc::ServerCredentials> Certificates::for_server(const wire::TlsFiles& files) {
  tls::TlsServerCredentialsOptions options(nullptr);
  add(files, options);
  options.set_cert_request_type(GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
  return tls::TlsServerCredentials(options);
}

std::shared_ptr<grpc::ChannelCredentials> Certificates::for_client(const wire::TlsFiles& files) {
  tls::TlsChannelCredentialsOptions options;
  add(files, options);
  return tls::TlsCredentials(options);
}

void Certificates::add(const wire::TlsFiles& files, tls::TlsCredentialsOptions& options) {
  const wire::TlsTexts texts = wire::read_tls(files);
  const Source source{files, copy_of(texts.certificate), copy_of(texts.key), copy_of(texts.authority)};
  sources_.push_back(source);
  report_certificate(files.certificate, texts.expiry);
  options.set_certificate_provider(std::make_shared<tls::FileWatcherCertificateProvider>(
      path_of_copy(source.key, texts.key), path_of_copy(source.certificate, texts.certificate),
      path_of_copy(source.authority, texts.authority), poll_interval_s));
  if (!texts.key.empty()) options.watch_identity_key_cert_pairs();
  if (!texts.authority.empty()) options.watch_root_certs();
}

void Certificates::reload() const {
  if (sources_.empty()) log_info("there are no certificates to read again");
  for (const Source& source : sources_) {
    try {
      const wire::TlsTexts texts = wire::read_tls(source.files);
      replace_copy(source.certificate, texts.certificate);
      replace_copy(source.key, texts.key);
      replace_copy(source.authority, texts.authority);
      report_certificate(source.files.certificate, texts.expiry);
      const auto& shown = texts.certificate.empty() ? source.files.authority : source.files.certificate;
      log_info("read the certificates again: " + shm::quote(shown.native()));
    } catch (const Error& error) {
      log_error(std::string("the old certificates stay in use: ") + error.what());
    }
  }
}

}  // namespace convene::daemon
