#include "daemon/process/metrics_server.hpp"

#include <microhttpd.h>
#include <sys/socket.h>

#include <string_view>

#include "daemon/base/metrics.hpp"
#include "shm/base/text.hpp"
#include "shm/base/throttle.hpp"

namespace convene::daemon {
namespace {

constexpr unsigned idle_timeout_s = 10;
constexpr shm::Throttle counting_throttle{.factor = 100, .least = std::chrono::seconds(10)};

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

// Lists all objects, a page at a time, and after a rest begins again.
void count_objects_with_failures(Service& service, const std::string& after = {}, std::int64_t count = 0,
                                 Deadline began = Clock::now()) {
  const auto on_page = [&service, count, began](const Result<Page>& result) mutable {
    Clock::duration rest = counting_throttle.least;
    if (const Page* page = std::get_if<Page>(&result)) {
      count +=
          std::ranges::count_if(page->objects, [](const Status& each) { return each.failure_count > 0; });
      if (!page->resume_after.empty())
        return count_objects_with_failures(service, page->resume_after, count, began);
      report_objects_with_failures(count);
      rest = counting_throttle.rest_after(Clock::now() - began);
    }
    service.scheduler.at(Clock::now() + rest, [&service] { count_objects_with_failures(service); });
  };
  service.queries.list(after, 100, detail::never, on_page);
}

}  // namespace

Acceptor::Handler start_metrics_server(Service& service) {
  service.scheduler.post([&service] { count_objects_with_failures(service); });
  MHD_Daemon* server = MHD_start_daemon(
      MHD_USE_EPOLL_INTERNAL_THREAD | MHD_USE_NO_LISTEN_SOCKET | MHD_USE_ITC, 0, nullptr, nullptr,
      answer_request, nullptr, MHD_OPTION_CONNECTION_TIMEOUT, idle_timeout_s, MHD_OPTION_END);
  if (server == nullptr) shm::throw_errno("convened", "start the metrics server");
  return [server](int /*listener*/, int connection) {
    sockaddr_storage peer{};
    socklen_t size = sizeof peer;
    getpeername(connection, reinterpret_cast<sockaddr*>(&peer), &size);
    // This closes the connection if it fails.
    MHD_add_connection(server, connection, reinterpret_cast<sockaddr*>(&peer), size);
  };
}

}  // namespace convene::daemon
