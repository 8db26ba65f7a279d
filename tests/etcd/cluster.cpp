#include "tests/etcd/cluster.hpp"

#include <grpcpp/create_channel.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <stdexcept>

#include "tests/support/network.hpp"

namespace convene::test {
namespace {

// Below the ephemeral range. No other test has them, since the address is this process's own.
constexpr std::size_t first_client_port = 23790;
constexpr std::size_t first_peer_port = 23800;

std::string name_of(std::size_t member) { return "member" + std::to_string(member); }

std::string http_get(const std::string& socket_path, const std::string& target) {
  const int connection = unix_socket(socket_path, connect);
  if (connection < 0) return {};
  const timeval limit{.tv_sec = patience.count(), .tv_usec = 0};
  setsockopt(connection, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit);
  const std::string request = "GET " + target + " HTTP/1.0\r\nHost: localhost\r\n\r\n";
  send(connection, request.data(), request.size(), MSG_NOSIGNAL);
  std::string response;
  std::array<char, 1 << 16> buffer{};
  for (ssize_t size = 0; (size = read(connection, buffer.data(), buffer.size())) > 0;) {
    response.append(buffer.data(), static_cast<std::size_t>(size));
  }
  close(connection);
  return response;
}

std::vector<std::string> with_endpoints(std::vector<std::string> arguments, const std::string& endpoints) {
  arguments.insert(arguments.end(), {"--etcd", endpoints});
  return arguments;
}

}  // namespace

Cluster::Cluster(ClusterOptions options) : options_(std::move(options)), members_(options_.members.size()) {
  std::string pattern = options_.parent / "convene-etcd-XXXXXX";
  if (mkdtemp(pattern.data()) == nullptr) throw std::system_error(errno, std::generic_category(), pattern);
  directory_ = pattern;
  for (MemberPlace& place : options_.members) {
    if (place.host.empty()) place.host = own_loopback();
  }
  try {
    for (std::size_t member = 0; member < members_.size(); ++member) start(member);
    for (std::size_t member = 0; member < members_.size(); ++member) {
      etcdserverpb::TxnRequest read;
      read.add_success()->mutable_request_range()->set_key("none");
      transact(read, member);
    }
  } catch (...) {
    members_.clear();
    std::filesystem::remove_all(directory_);
    throw;
  }
}

Cluster::~Cluster() {
  members_.clear();
  std::error_code ignored;
  std::filesystem::remove_all(directory_, ignored);
}

std::string Cluster::endpoint(std::size_t member) const {
  return options_.members.at(member).host + ':' + std::to_string(first_client_port + member);
}

std::string Cluster::endpoints(std::size_t first) const {
  std::string list = endpoint(first);
  for (std::size_t step = 1; step < members_.size(); ++step)
    list += ',' + endpoint((first + step) % members_.size());
  return list;
}

std::string Cluster::peer_url(std::size_t member) const {
  return "http://" + options_.members.at(member).host + ':' + std::to_string(first_peer_port + member);
}

// etcd takes the host and port of a unix URL for a file in its working directory.
std::filesystem::path Cluster::socket(std::size_t member) const {
  return directory_ / (name_of(member) + ":0");
}

void Cluster::start(std::size_t member) {
  std::string all;
  for (std::size_t each = 0; each < members_.size(); ++each) {
    all += name_of(each) + '=' + peer_url(each) + ',';
  }
  all.pop_back();
  const std::string url = (options_.tls_arguments.empty() ? "http://" : "https://") + endpoint(member);
  std::vector<std::string> argv{
      "etcd",
      "--name=" + name_of(member),
      "--listen-client-urls=" + url + ",unix://" + socket(member).filename().string(),
      "--advertise-client-urls=" + url,
      "--listen-peer-urls=" + peer_url(member),
      "--initial-advertise-peer-urls=" + peer_url(member),
      "--initial-cluster=" + all,
      "--enable-grpc-gateway=false"};
  argv.insert(argv.end(), options_.tls_arguments.begin(), options_.tls_arguments.end());
  std::filesystem::remove(socket(member));
  members_.at(member).emplace(argv, [&] {
    std::filesystem::current_path(directory_);
    if (options_.members[member].enter) options_.members[member].enter();
  });
}

std::size_t Cluster::leader() const {
  std::size_t member = 0;
  const auto next_leads = [&] { return metric(++member % members_.size(), "etcd_server_is_leader") == 1; };
  if (!eventually(next_leads)) throw std::runtime_error("etcd has no leader");
  return member % members_.size();
}

double Cluster::metric(std::size_t member, const std::string& name) const {
  const std::string page = http_get(socket(member), "/metrics");
  const std::size_t line = page.find('\n' + name + ' ');
  return line == std::string::npos ? -1 : std::stod(page.substr(line + name.size() + 2));
}

void Cluster::call(
    std::size_t member,
    const std::function<grpc::Status(etcdserverpb::KV::Stub&, grpc::ClientContext&)>& attempt) const {
  grpc::Status status;
  const bool served = eventually([&] {
    etcdserverpb::KV::Stub stub(own_channel("unix:" + socket(member).string()));
    grpc::ClientContext context;
    context.set_deadline(std::chrono::system_clock::now() + patience / 4);
    status = attempt(stub, context);
    return status.ok();
  });
  if (served) return;
  throw std::runtime_error("etcd does not serve: " + status.error_message() + '\n' +
                           (members_[member] ? members_[member]->err() : ""));
}

etcdserverpb::TxnResponse Cluster::transact(const etcdserverpb::TxnRequest& request,
                                            std::size_t member) const {
  etcdserverpb::TxnResponse response;
  call(member, [&](auto& stub, auto& context) { return stub.Txn(&context, request, &response); });
  return response;
}

etcdserverpb::RangeResponse Cluster::under(const std::string& prefix) const {
  etcdserverpb::TxnRequest request;
  etcdserverpb::RangeRequest& range = *request.add_success()->mutable_request_range();
  range.set_key(prefix);
  range.set_range_end(prefix + '\xff');
  return transact(request).responses(0).response_range();
}

void Cluster::put(const std::string& key, const std::string& value) const {
  etcdserverpb::TxnRequest request;
  etcdserverpb::PutRequest& put = *request.add_success()->mutable_request_put();
  put.set_key(key);
  put.set_value(value);
  transact(request);
}

void Cluster::revoke(std::int64_t lease) const {
  etcdserverpb::LeaseRevokeRequest request;
  request.set_id(lease);
  etcdserverpb::LeaseRevokeResponse response;
  grpc::ClientContext context;
  etcdserverpb::Lease::Stub stub(own_channel("unix:" + socket(0).string()));
  const grpc::Status status = stub.LeaseRevoke(&context, request, &response);
  if (!status.ok()) throw std::runtime_error("etcd does not revoke: " + status.error_message());
}

void Cluster::compact() const {
  call(0, [&](auto& stub, auto& context) {
    put("unrelated", "");
    etcdserverpb::CompactionRequest request;
    request.set_revision(revision());
    request.set_physical(true);
    etcdserverpb::CompactionResponse response;
    return stub.Compact(&context, request, &response);
  });
}

EtcdDaemon::EtcdDaemon(const std::string& endpoints, std::vector<std::string> arguments)
    : daemon(directory.path(), with_endpoints(std::move(arguments), endpoints)) {}

std::string own_loopback() {
  const pid_t pid = getpid();
  return "127." + std::to_string(64 + (pid >> 16)) + '.' + std::to_string(pid >> 8 & 255) + '.' +
         std::to_string(pid & 255);
}

std::shared_ptr<grpc::Channel> own_channel(const std::string& target) {
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetString(GRPC_ARG_DEFAULT_AUTHORITY, "localhost");
  return grpc::CreateCustomChannel(target, grpc::InsecureChannelCredentials(), arguments);
}

}  // namespace convene::test
