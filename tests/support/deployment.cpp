#include "tests/support/deployment.hpp"

#include <array>
#include <stdexcept>

namespace convene::test {
namespace {

std::optional<SingleEtcd> etcd_for(Route route) {
  if (route != Route::etcd) return std::nullopt;
  return std::optional<SingleEtcd>(std::in_place);
}

// The address in the line by which etcd says that it serves, or nothing. Only there is its port not 0.
std::string served_address(const std::string& log) {
  const std::string host = "127.0.0.1:";
  for (std::size_t at = log.find(host); at != std::string::npos; at = log.find(host, at + 1)) {
    const std::size_t port = at + host.size();
    const std::size_t end = log.find_first_not_of("0123456789", port);
    if (end != std::string::npos && log[port] != '0') return log.substr(at, end - at);
  }
  return {};
}

}  // namespace

std::string to_string(Route route) {
  return std::array{"Local", "Shm", "Etcd"}.at(static_cast<std::size_t>(route));
}

// etcd takes the host and port of a unix URL for a file in its working directory.
SingleEtcd::SingleEtcd()
    : program_({"etcd", "--listen-client-urls=http://127.0.0.1:0",
                "--advertise-client-urls=http://127.0.0.1:0", "--listen-peer-urls=unix://peer:0",
                "--initial-advertise-peer-urls=unix://peer:0", "--initial-cluster=default=unix://peer:0",
                "--heartbeat-interval=10", "--election-timeout=50", "--enable-grpc-gateway=false"},
               [this] { std::filesystem::current_path(data_.path()); }) {
  const bool settled = eventually([this] {
    endpoint_ = served_address(program_.err());
    return !endpoint_.empty() || !program_.process().running();
  });
  if (!settled || endpoint_.empty()) throw std::runtime_error("etcd does not serve:\n" + program_.err());
}

Deployment::Deployment(Route route, std::vector<std::string> arguments)
    : route_(route), etcd_(etcd_for(route)) {
  if (etcd_) arguments.insert(arguments.end(), {"--etcd", etcd_->endpoint()});
  if (route != Route::local) daemon_.emplace(directory_.path(), std::move(arguments));
}

}  // namespace convene::test
