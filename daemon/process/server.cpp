#include "daemon/process/server.hpp"

#include <convene/error_info.pb.h>
#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/resource_quota.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <systemd/sd-daemon.h>

#include <csignal>
#include <cstdlib>
#include <thread>

#include "daemon/base/log.hpp"
#include "daemon/base/metrics.hpp"
#include "daemon/process/acceptor.hpp"
#include "daemon/process/environment.hpp"
#include "daemon/process/metrics_server.hpp"
#include "daemon/process/settings_file.hpp"
#include "daemon/rpc/router.hpp"
#include "proto/wire.hpp"
#include "shm/base/text.hpp"

namespace convene::daemon {
namespace {

void configure(grpc::ServerBuilder& builder) {
  builder.SetMaxReceiveMessageSize(wire::max_message_bytes);
  // Only reflection takes a thread per call.
  builder.SetResourceQuota(grpc::ResourceQuota().SetMaxThreads(8));
  builder.AddChannelArgument(GRPC_ARG_ENABLE_CHANNELZ, 0);
  // A silent wait may ping as often as it likes, and we ping to find the callers that have vanished.
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PING_STRIKES, 0);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, 30'000);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 20'000);
  builder.AddChannelArgument(wire::ping_timeout_argument, 20'000);
}

Acceptor::Handler connection_handler(grpc::ServerBuilder& builder,
                                     std::shared_ptr<grpc::ServerCredentials> credentials) {
  using External = grpc::experimental::ExternalConnectionAcceptor;
  const std::shared_ptr<External> external = builder.experimental().AddExternalConnectionAcceptor(
      grpc::ServerBuilder::experimental_type::ExternalConnectionType::FROM_FD, std::move(credentials));
  return [external](int listener, int connection) {
    External::NewConnectionParameters parameters{listener, connection, {}};
    external->HandleNewConnection(&parameters);
  };
}

std::chrono::microseconds heartbeat_interval() {
  std::uint64_t watchdog_microseconds = 4'000'000;
  sd_watchdog_enabled(0, &watchdog_microseconds);
  return std::chrono::microseconds(std::min<std::uint64_t>(watchdog_microseconds / 4, 1'000'000));
}

// The daemon also starts while etcd is down, but gives it a moment to answer.
Async<> announce_readiness(EventLoop& loop, Backend& backend, std::string serving, std::string addresses) {
  const Deadline give_up = loop.after(std::chrono::seconds(2));
  while (!backend.vitals().serving && loop.now() < give_up) co_await loop.sleep(std::chrono::milliseconds(2));
  log_info(serving);
  flush_log();
  sd_notify(0, ("READY=1\nSTATUS=" + serving + addresses).c_str());
}

// Runs on the thread that takes signals, which is the only one that changes the rules.
void reload_access_rules(Service& service, const std::filesystem::path& file) {
  try {
    AccessRules rules = read_access_rules(file);
    // A file that is being written must not open the daemon to everybody.
    if (rules.empty() && !service.access.empty())
      throw std::runtime_error("there are none now; restart to allow all");
    service.scheduler.enter([&] { service.access.swap(rules); });
    log_info("read the access rules again: " + shm::quote(file.native()) + "; other settings need a restart");
  } catch (const std::exception& error) {
    log_error("the old access rules stay in use: " + printable(error.what()));
  }
}

}  // namespace

void run_server(const Settings& settings, RuntimeDirectory& runtime, Certificates& certificates,
                const MakeBackend& make_backend) {
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  // Links it in, so that reflection can describe the details of errors.
  google::rpc::ErrorInfo::descriptor();
  grpc::ServerBuilder builder;
  configure(builder);
  EventLoop loop(builder.AddCompletionQueue());
  const std::unique_ptr<Backend> backend = make_backend(loop);
  Service service(loop, *backend, settings.limits);
  service.access = settings.access;
  Router router(builder, loop, service);
  for (const auto route : {route_wait_group_service, route_barrier_service, route_semaphore_service,
                           route_value_service, route_object_service, route_health_service}) {
    route(router, service);
  }

  Acceptor acceptor;
  std::string serving = "serving " + shm::quote(runtime.path().native());
  std::string addresses;
  if (settings.listen) {
    const bool plain = settings.tls.empty();
    const auto credentials =
        plain ? grpc::InsecureServerCredentials() : certificates.for_server(settings.tls);
    const std::string bound =
        acceptor.listen_tcp(*settings.listen, connection_handler(builder, credentials)).text();
    serving += ", also on " + printable(bound) + (plain ? " in plain text" : " with mutual TLS");
    addresses += "\nX_LISTEN=" + bound;
  }
  if (settings.metrics) {
    const std::string bound = acceptor.listen_tcp(*settings.metrics, start_metrics_server(service)).text();
    serving += ", with metrics on " + printable(bound);
    addresses += "\nX_METRICS=" + bound;
  }
  acceptor.add_listener(runtime.listen(), connection_handler(builder, grpc::InsecureServerCredentials()));
  const std::unique_ptr<grpc::Server> server = builder.BuildAndStart();
  if (!server) throw Error(Errc::unavailable, "gRPC did not start; see the lines above");

  // On the loop, so that the watchdog starves when calls do.
  const auto heartbeat = [&] {
    const Vitals vitals = backend->vitals();
    report_dropped_lines();
    report_vitals(vitals, service.parked.size(), service.parked.oldest_wait());
    if (vitals.turning && sd_watchdog_enabled(0, nullptr) > 0) sd_notify(0, "WATCHDOG=1");
    runtime.check();
  };
  loop.post(heartbeat);
  loop.every(heartbeat_interval(), heartbeat);
  loop.spawn(announce_readiness(loop, *backend, serving, addresses));
  service.start();
  std::thread([&] {
    while (acceptor.run_until_signal() == SIGHUP) {
      certificates.reload();
      if (!settings.file.empty()) reload_access_rules(service, settings.file);
    }
    loop.stop();
  }).detach();
  int exit_code = EXIT_SUCCESS;
  try {
    loop.run();
    log_info("stopping");
    runtime.unlink_socket();
  } catch (const std::exception& error) {
    log_error(error.what());
    exit_code = EXIT_FAILURE;
  }

  // Stopping differs little from being killed, which has to be safe anyway. Callers see their connection
  // close, which is UNAVAILABLE, and repeat their calls.
  sd_notify(0, "STOPPING=1");
  service.parked.clear();
  exit_daemon(exit_code);
}

}  // namespace convene::daemon
