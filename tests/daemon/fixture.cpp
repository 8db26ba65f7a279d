#include "tests/daemon/fixture.hpp"

#include <google/protobuf/text_format.h>
#include <grpcpp/create_channel.h>

namespace convene::test {
namespace {

std::shared_ptr<grpc::Channel> connect_to(const std::string& address, grpc::ChannelArguments& arguments,
                                          const std::shared_ptr<grpc::ChannelCredentials>& credentials) {
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  return grpc::CreateCustomChannel(address, credentials, arguments);
}

}  // namespace

void parse(const std::string& text, google::protobuf::Message& message) {
  if (!google::protobuf::TextFormat::ParseFromString(text, &message)) throw std::invalid_argument(text);
}

std::string verdict(const grpc::Status& status) {
  if (status.ok()) return "OK";
  if (const auto code = wire::errc_of(status)) return std::string(to_string(*code));
  return wire::outstanding_of(status) ? "timeout" : "gRPC " + std::to_string(status.error_code());
}

Client::Client(const std::string& address, grpc::ChannelArguments arguments,
               const std::shared_ptr<grpc::ChannelCredentials>& credentials)
    : channel(connect_to(address, arguments, credentials)),
      groups(std::make_shared<Groups>(channel)),
      barriers(std::make_shared<Barriers>(channel)),
      semaphores(std::make_shared<Semaphores>(channel)),
      objects(std::make_shared<Objects>(channel)) {}

std::future<Answer<v1::WaitResponse>> Client::begin_wait(const std::string& text) {
  return begin(&Client::wait, text);
}

Child hold_task(const std::string& group, const std::string& label) {
  const Handshake holding;
  Child worker([&] {
    const Task task = WaitGroup::open(group).start(label);
    holding.post();
    hang();
  });
  holding.wait();
  return worker;
}

void Served::restart() {
  daemon.restart();
  client = Client(daemon.address());
}

bool Served::has_waiters(const std::string& name, std::int64_t count) {
  return eventually([&] { return status(name).waiters == count; });
}

bool Served::logs(const std::string& text) const {
  return eventually([&] { return daemon.log().find(text) != std::string::npos; });
}

}  // namespace convene::test
