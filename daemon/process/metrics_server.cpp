#include "daemon/process/metrics_server.hpp"

#include <microhttpd.h>
#include <sys/socket.h>

#include <string_view>

#include "daemon/base/metrics.hpp"
#include "shm/base/text.hpp"

namespace convene::daemon {
namespace {

constexpr unsigned idle_timeout_s = 10;

// The HTTP status and the text.
std::pair<unsigned, std::string> page_at(std::string_view path) {
  if (path == "/metrics") return {MHD_HTTP_OK, metrics_text()};
  if (path != "/healthz" && path != "/readyz")
    return {MHD_HTTP_NOT_FOUND, "The pages are /metrics, /healthz and /readyz.\n"};
  if (!is_alive()) return {MHD_HTTP_SERVICE_UNAVAILABLE, "The daemon is starting or stuck.\n"};
  if (path == "/readyz" && !is_ready()) return {MHD_HTTP_SERVICE_UNAVAILABLE, "etcd does not serve.\n"};
  return {MHD_HTTP_OK, "ok\n"};
}

MHD_Result answer_request(void* /*unused*/, MHD_Connection* connection, const char* path,
                          const char* /*method*/, const char* /*version*/, const char* /*body*/,
                          std::size_t* /*size*/, void** /*state*/) {
  auto [code, page] = page_at(path);
  MHD_Response* response = MHD_create_response_from_buffer(page.size(), page.data(), MHD_RESPMEM_MUST_COPY);
  if (response == nullptr) return MHD_NO;
  MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8");
  const MHD_Result result = MHD_queue_response(connection, code, response);
  MHD_destroy_response(response);
  return result;
}

}  // namespace

Acceptor::Handler start_metrics_server() {
  MHD_Daemon* server = MHD_start_daemon(
      MHD_USE_EPOLL_INTERNAL_THREAD | MHD_USE_NO_LISTEN_SOCKET | MHD_USE_ITC, 0, nullptr, nullptr,
      answer_request, nullptr, MHD_OPTION_CONNECTION_TIMEOUT, idle_timeout_s, MHD_OPTION_END);
  if (server == nullptr) shm::throw_errno("convened", "start the metrics server");
  return [server](int /*listener*/, int connection) {
    sockaddr_storage peer{};
    socklen_t size = sizeof peer;
    getpeername(connection, reinterpret_cast<sockaddr*>(&peer), &size);
    MHD_add_connection(server, connection, reinterpret_cast<sockaddr*>(&peer),
                       size);  // Closes it on failure.
  };
}

}  // namespace convene::daemon
