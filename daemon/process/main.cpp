#include <iostream>

#include "daemon/base/log.hpp"
#include "daemon/base/metrics.hpp"
#include "daemon/process/environment.hpp"
#include "daemon/process/libraries.hpp"
#include "daemon/process/server.hpp"
#include "daemon/process/settings.hpp"
#include "daemon/shm/shm_backend.hpp"
#include "shm/segment/directory.hpp"

namespace convene::daemon {
namespace {

[[noreturn]] void run_daemon(Settings& settings) {
  prepare_process();
  start_log(settings.log_level);
  if (settings.metrics) start_metrics(CONVENE_VERSION);
  prepare_libraries();
  try {
    Certificates certificates;
    if (!settings.etcd.tls.empty()) settings.etcd.credentials = certificates.for_client(settings.etcd.tls);
    const shm::Directory directory = shm::Directory::make(settings.directory);
    RuntimeDirectory runtime(directory.path());
    run_server(settings, runtime, certificates, [&](EventLoop& loop) {
      if (!settings.etcd.endpoints.empty()) return make_etcd_backend(loop, settings.etcd);
      return make_shm_backend(loop, directory, runtime);
    });
  } catch (const std::exception& error) {
    log_error(error.what());
    const auto* known = dynamic_cast<const Error*>(&error);
    exit_daemon(known != nullptr && known->errc() == Errc::invalid_argument ? exit_bad_usage : EXIT_FAILURE);
  }
}

}  // namespace
}  // namespace convene::daemon

int main(int argc, char** argv) {
  try {
    auto settings = convene::daemon::read_settings(argc, argv);
    if (const int* exit_code = std::get_if<int>(&settings)) return *exit_code;
    convene::daemon::run_daemon(std::get<0>(settings));
  } catch (const std::exception& error) {
    std::cerr << "convened: " << error.what() << '\n';
    return EXIT_FAILURE;
  }
}
