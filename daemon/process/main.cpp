#include <CLI/CLI.hpp>
#include <charconv>
#include <csignal>
#include <iostream>
#include <sstream>

#include "daemon/etcd/etcd_backend.hpp"
#include "daemon/process/acceptor.hpp"
#include "daemon/process/report.hpp"
#include "daemon/process/server.hpp"
#include "daemon/shm/shm_backend.hpp"
#include "shm/segment/directory.hpp"

namespace convene::daemon {
namespace {

constexpr int exit_bad_usage = 2;

struct Settings {
  ServerOptions server;
  bool insecure = false;
  std::string log_level = "info";
  EtcdOptions etcd;
};

// Left to itself, CLI11 reads `insecure =` as true, and reports an unknown key as a failure to parse.
class SettingsFile final : public CLI::ConfigTOML {
 public:
  explicit SettingsFile(const CLI::App& app) : app_(app) {}

  std::vector<CLI::ConfigItem> from_config(std::istream& input) const override {
    // With only carriage returns between its lines, a file that starts with a comment would be one comment.
    std::string text(std::istreambuf_iterator<char>(input), {});
    std::ranges::replace(text, '\r', '\n');
    std::istringstream lines(text);
    std::vector<CLI::ConfigItem> items = CLI::ConfigTOML::from_config(lines);
    for (const CLI::ConfigItem& item : items) {
      const std::string subject = "--config: \"" + (item.parents.empty() ? item.name : item.parents[0]) + '"';
      if (!item.parents.empty()) throw CLI::ConfigError(subject + " is a section; the settings have none");
      if (app_.get_option_no_throw("--" + item.name) == nullptr)
        throw CLI::ConfigError(subject + " is not a setting; write an option's name, `=` and a value");
      if (item.inputs.empty() || item.inputs.front().empty())
        throw CLI::ConfigError(subject + " has no value; give one, or delete the line");
    }
    return items;
  }

 private:
  const CLI::App& app_;
};

std::string check_address(const std::string& text) {
  const std::size_t colon = text.rfind(':');
  const std::string_view host = std::string_view(text).substr(0, colon);
  const char* end = text.data() + text.size();
  std::uint16_t port = 0;
  const auto parsed = std::from_chars(text.data() + (colon + 1), end, port);
  const bool valid = colon != std::string::npos && parsed.ec == std::errc() && parsed.ptr == end &&
                     (host.find(':') == std::string::npos || (host.starts_with('[') && host.ends_with(']')));
  return valid ? "" : '"' + text + "\" is not HOST:PORT, such as 127.0.0.1:7070 or [::1]:7070";
}

void add_tls_options(CLI::App& app, const std::string& prefix, wire::TlsFiles& files, const std::string& peer,
                     CLI::Option* needed) {
  const auto add = [&](const std::string& name, std::filesystem::path& path, const std::string& help) {
    app.add_option(prefix + name, path, help)->type_name("FILE")->needs(needed);
  };
  add("-cert", files.certificate, "The certificate to show to " + peer + " (PEM)");
  add("-key", files.key, "Its private key (PEM)");
  add("-ca", files.authority, "The authority that signs the certificates of " + peer + " (PEM)");
}

void add_options(CLI::App& app, Settings& settings) {
  ServerOptions& server = settings.server;
  const CLI::Validator address(check_address, "");
  const CLI::Range range(1, 1'000'000'000);
  const CLI::Validator limit(
      [range](const std::string& text) {
        return text.starts_with('0') ? "write a positive number with no leading 0" : range(text);
      },
      "");
  app.set_version_flag("-V,--version", "convened " CONVENE_VERSION);
  app.set_config("--config", "", "Read options from this file, as `name = value` lines")->type_name("FILE");
  app.config_formatter(std::make_shared<SettingsFile>(app));
  app.add_option("--dir", server.directory,
                 "Where the objects live [$CONVENE_DIR, else /dev/shm/convene-<uid>]")
      ->type_name("DIR");
  CLI::Option* listen = app.add_option("--listen", server.listen, "Also serve on TCP, with mutual TLS")
                            ->type_name("HOST:PORT")
                            ->check(address);
  add_tls_options(app, "--tls", server.tls, "TCP clients", listen);
  app.add_flag("--insecure", settings.insecure, "Serve TCP in plain text, to anybody who can connect");
  app.add_option("--metrics", server.metrics, "Serve Prometheus metrics at /metrics")
      ->type_name("HOST:PORT")
      ->check(address);
  app.add_option("--max-waits", server.limits.waits, "Refuse remote waits beyond this many")
      ->check(limit)
      ->capture_default_str();
  app.add_option("--max-objects", server.limits.objects,
                 "Refuse a remote Create once there are this many objects")
      ->check(limit)
      ->capture_default_str();
  app.add_option("--log-level", settings.log_level, "The least that is logged")
      ->transform(CLI::IsMember({"debug", "info", "warning", "error"}, CLI::ignore_case))
      ->capture_default_str();
  CLI::Option* etcd =
      app.add_option("--etcd", settings.etcd.endpoints, "Keep the groups in etcd, not in shared memory")
          ->type_name("HOST:PORT,")
          ->delimiter(',');
  app.add_option("--etcd-prefix", settings.etcd.prefix, "What every etcd key starts with")
      ->needs(etcd)
      ->capture_default_str();
  add_tls_options(app, "--etcd", settings.etcd.tls, "etcd members", etcd);
  app.footer(
      "Examples:\n"
      "  convened --dir /run/convene\n"
      "  convened --listen 0.0.0.0:7070 --tls-cert host.pem --tls-key host.key --tls-ca clients.pem");
}

void check_security(const Settings& settings) {
  const wire::TlsFiles& tls = settings.server.tls;
  if (settings.insecure && !tls.empty())
    throw CLI::ValidationError("--insecure contradicts the --tls options");
  if (!settings.server.listen.empty() && !settings.insecure &&
      (tls.certificate.empty() || tls.key.empty() || tls.authority.empty())) {
    throw CLI::ValidationError(
        "--listen needs mutual TLS (--tls-cert, --tls-key and --tls-ca) or --insecure");
  }
}

std::unique_ptr<Backend> make_backend(const Settings& settings, const shm::Directory& directory,
                                      const RuntimeDirectory& runtime) {
  if (!settings.etcd.endpoints.empty()) return make_etcd_backend(settings.etcd);
  return make_shm_backend(directory, runtime);
}

int run_daemon(int argc, char** argv) {
  Settings settings;
  CLI::App app("Recovers convene's objects the moment a process dies, and serves them over gRPC.",
               "convened");
  add_options(app, settings);
  try {
    app.parse(argc, argv);
    check_security(settings);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    std::cerr << "convened: " << printable(error.what()) << "; see convened --help\n";
    return exit_bad_usage;
  }
  block_stop_signals();
  std::signal(SIGPIPE, SIG_IGN);
  start_log(settings.log_level);
  prepare_libraries();
  try {
    const shm::Directory directory = shm::Directory::make(settings.server.directory);
    RuntimeDirectory runtime(directory.path());
    run_server(settings.server, runtime, make_backend(settings, directory, runtime));
  } catch (const Error& error) {
    log_error(error.what());
    // The threads of gRPC and of the metrics may be running, so no static destructor must.
    std::_Exit(error.errc() == Errc::invalid_argument ? exit_bad_usage : EXIT_FAILURE);
  }
}

}  // namespace
}  // namespace convene::daemon

int main(int argc, char** argv) {
  try {
    return convene::daemon::run_daemon(argc, argv);
  } catch (const std::exception& error) {
    std::cerr << "convened: " << error.what() << '\n';
    return EXIT_FAILURE;
  }
}
