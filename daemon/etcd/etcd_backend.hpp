#pragma once

#include <memory>
#include <string>
#include <vector>

#include "daemon/rpc/event_loop.hpp"
#include "daemon/service/backend.hpp"
#include "proto/tls.hpp"

namespace convene::daemon {

struct EtcdOptions {
  std::vector<std::string> endpoints{};  ///< [http[s]://]HOST:PORT, or unix:PATH.
  std::string prefix = "/convene/";
  wire::TlsFiles tls{};
  std::shared_ptr<grpc::ChannelCredentials> credentials{};  ///< Made from `tls`. Null if that is empty.
};

/// Keeps the groups in etcd, where any number of daemons share them. etcd need not be up yet.
std::unique_ptr<Backend> make_etcd_backend(EventLoop& loop, const EtcdOptions& options);

}  // namespace convene::daemon
