#include "daemon/process/settings.hpp"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <boost/algorithm/string/trim.hpp>
#include <iostream>

#include "daemon/process/settings_file.hpp"

namespace convene::daemon {
namespace {

void add_tls_options(CLI::App& app, const std::string& prefix, wire::TlsFiles& files, const std::string& peer,
                     CLI::Option* needed) {
  const auto add = [&](const std::string& name, std::filesystem::path& path, const std::string& help) {
    app.add_option(prefix + name, path, help)->type_name("FILE")->needs(needed);
  };
  add("-cert", files.certificate, "The certificate to show to " + peer + " (PEM)");
  add("-key", files.key, "Its private key (PEM)");
  add("-ca", files.authority, "The authority that signs the certificates of " + peer + " (PEM)");
}

CLI::Option* add_address(CLI::App& app, const std::string& name, std::optional<wire::HostPort>& address,
                         const std::string& help) {
  const auto parse = [name, &address](const std::string& text) {
    try {
      address = wire::parse_host_port(text, wire::AddressUse::listen,
                                      "give HOST:PORT, such as 127.0.0.1:7070, [::1]:7070 or :7070");
    } catch (const Error& error) {
      throw CLI::ValidationError(name, error.what());
    }
  };
  return app.add_option_function<std::string>(name, parse, help)->type_name("HOST:PORT");
}

void add_options(CLI::App& app, Settings& settings, bool& insecure) {
  const CLI::Range range(1, 1'000'000'000);
  const CLI::Validator limit(
      [range](const std::string& text) {
        // CLI11 would read "+010" as octal.
        const bool decimal =
            !text.starts_with('0') && text.find_first_not_of("0123456789") == std::string::npos;
        return decimal ? range(text) : "write a positive number in digits, with no leading 0";
      },
      "");
  app.set_version_flag("-V,--version", "convened " CONVENE_VERSION);
  app.set_config("--config", "", "Read options from this TOML file")->type_name("FILE");
  read_config_as_toml(app, settings.access);
  app.add_option("--dir", settings.directory,
                 "Where the objects live [$CONVENE_DIR, else /dev/shm/convene-<uid>]")
      ->type_name("DIR");
  CLI::Option* listen = add_address(app, "--listen", settings.listen, "Also serve on TCP, with mutual TLS");
  add_tls_options(app, "--tls", settings.tls, "TCP clients", listen);
  app.add_flag("--insecure", insecure, "Serve TCP in plain text, to anybody who can connect");
  add_address(app, "--metrics", settings.metrics, "Serve /metrics for Prometheus, /healthz and /readyz");
  app.add_option("--max-waits", settings.limits.waits, "Refuse remote waits beyond this many")
      ->check(limit)
      ->capture_default_str();
  app.add_option("--max-objects", settings.limits.objects,
                 "Refuse a remote Create once there are this many objects")
      ->check(limit)
      ->capture_default_str();
  app.add_option("--log-level", settings.log_level, "The least that is logged")
      ->transform(CLI::IsMember({"debug", "info", "warning", "error"}, CLI::ignore_case))
      ->capture_default_str();
  CLI::Option* etcd =
      app.add_option("--etcd", settings.etcd.endpoints, "Keep the groups in etcd, not in shared memory")
          ->type_name("HOST:PORT,")
          ->delimiter(',')
          ->transform([](const std::string& endpoint) { return boost::algorithm::trim_copy(endpoint); });
  app.add_option("--etcd-prefix", settings.etcd.prefix, "What every etcd key starts with")
      ->needs(etcd)
      ->capture_default_str();
  add_tls_options(app, "--etcd", settings.etcd.tls, "etcd members", etcd);
  app.footer(
      "Examples:\n"
      "  convened --dir /run/convene\n"
      "  convened --listen 0.0.0.0:7070 --tls-cert host.pem --tls-key host.key --tls-ca clients.pem");
}

// An unset variable in a script must not leave the daemon on its defaults.
void check_paths(const CLI::App& app) {
  for (const char* name : {"--config", "--etcd-ca", "--etcd-cert", "--etcd-key"}) {
    if (std::ranges::count(app.get_option(name)->results(), "") != 0) {
      throw CLI::ValidationError(name, "the path is empty; give one, or leave the option out");
    }
  }
}

void check_security(const Settings& settings, bool insecure) {
  const wire::TlsFiles& tls = settings.tls;
  if (insecure && !tls.empty()) throw CLI::ValidationError("--insecure contradicts the --tls options");
  if (insecure && !settings.access.empty())
    throw CLI::ValidationError("--insecure contradicts the access rules, which need certificates");
  if (settings.listen && !insecure && (tls.certificate.empty() || tls.key.empty() || tls.authority.empty())) {
    throw CLI::ValidationError(
        "--listen needs mutual TLS (--tls-cert, --tls-key and --tls-ca) or --insecure");
  }
}

}  // namespace

std::variant<Settings, int> read_settings(int argc, char** argv) {
  Settings settings;
  bool insecure = false;
  CLI::App app("Recovers convene's objects the moment a process dies, and serves them over gRPC.",
               "convened");
  add_options(app, settings, insecure);
  try {
    app.parse(argc, argv);
    check_paths(app);
    if (app.count("--config") != 0) settings.file = app["--config"]->as<std::string>();
    check_security(settings, insecure);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    std::cerr << "convened: " << printable(error.what()) << "; see convened --help\n";
    return exit_bad_usage;
  }
  return settings;
}

}  // namespace convene::daemon
