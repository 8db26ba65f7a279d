#include "proto/tls.hpp"

#include <grpcpp/security/credentials.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>

#include <convene/error.hpp>
#include <convene/status.hpp>
#include <fstream>

// gRPC tells of a bad file only in its log, and only once it connects. So OpenSSL, which it uses, looks
// first.

namespace convene::wire {
namespace {

constexpr std::size_t max_pem_bytes = 4 << 20;

template <class Value, class Free>
auto own(Value* value, Free free) {
  return std::unique_ptr<Value, Free>(value, free);
}

class PemFile {
 public:
  PemFile(std::filesystem::path path, const char* role) : path_(std::move(path)), role_(role) {
    const std::string cure = "; give the path of a PEM file";
    if (path_.empty()) refuse("is missing" + cure);
    std::ifstream file(path_);
    if (!file) refuse("cannot be read: " + std::generic_category().message(errno) + cure);
    text_.resize(max_pem_bytes + 1);
    text_.resize(static_cast<std::size_t>(file.read(text_.data(), std::ssize(text_)).gcount()));
    if (text_.size() > max_pem_bytes) refuse("has over 4 MiB" + cure);
    text_ = text_.substr(0, text_.find('\0'));
    if (text_.find("-----BEGIN ") == std::string::npos) refuse("holds no PEM" + cure);
  }

  [[nodiscard]] const std::string& text() const { return text_; }

  [[nodiscard]] auto certificate() const {
    auto parsed = own(PEM_read_bio_X509_AUX(stream().get(), nullptr, no_password, nullptr), X509_free);
    if (!parsed) refuse("holds no certificate; check that the TLS files are not swapped");
    return parsed;
  }

  [[nodiscard]] auto key() const {
    auto parsed = own(PEM_read_bio_PrivateKey(stream().get(), nullptr, no_password, nullptr), EVP_PKEY_free);
    if (!parsed) refuse("holds no unencrypted private key; give one that has no passphrase");
    return parsed;
  }

  [[noreturn]] void refuse(const std::string& cause) const {
    ERR_clear_error();
    throw Error(Errc::invalid_argument,
                "the TLS " + role_ + " \"" + printable(path_.native()) + "\" " + cause);
  }

 private:
  static int no_password(char* /*buffer*/, int /*size*/, int /*writing*/, void* /*data*/) { return -1; }

  [[nodiscard]] std::unique_ptr<BIO, decltype(&BIO_free)> stream() const {
    return own(BIO_new_mem_buf(text_.c_str(), -1), BIO_free);
  }

  std::filesystem::path path_;
  std::string role_;
  std::string text_;
};

std::string read_authority(const TlsFiles& files) {
  const PemFile authority(files.authority, "authority");
  static_cast<void>(authority.certificate());
  return authority.text();
}

TlsTexts read_pair(const TlsFiles& files) {
  const PemFile certificate(files.certificate, "certificate");
  const PemFile key(files.key, "key");
  const auto context = own(SSL_CTX_new(TLS_method()), SSL_CTX_free);
  const auto parsed = certificate.certificate();
  if (!context || SSL_CTX_use_certificate(context.get(), parsed.get()) != 1) {
    certificate.refuse("is refused by OpenSSL; make one with a stronger key and signature");
  }
  if (X509_check_private_key(parsed.get(), key.key().get()) != 1) {
    key.refuse("does not belong to the certificate; give the key that was made with it");
  }
  std::tm expiry{};
  ASN1_TIME_to_tm(X509_get0_notAfter(parsed.get()), &expiry);
  return {.certificate = certificate.text(), .key = key.text(), .expiry = timegm(&expiry)};
}

}  // namespace

TlsTexts read_tls(const TlsFiles& files) {
  const std::string authority = files.authority.empty() ? "" : read_authority(files);
  TlsTexts texts = files.certificate.empty() && files.key.empty() ? TlsTexts{} : read_pair(files);
  texts.authority = authority;
  return texts;
}

std::shared_ptr<grpc::ChannelCredentials> channel_credentials(const TlsFiles& files) {
  if (files.empty()) return grpc::InsecureChannelCredentials();
  const TlsTexts texts = read_tls(files);
  return grpc::SslCredentials(
      {.pem_root_certs = texts.authority, .pem_private_key = texts.key, .pem_cert_chain = texts.certificate});
}

}  // namespace convene::wire
