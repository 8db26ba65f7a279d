#include "tests/benchmarks/remote/servers.hpp"

#include <convene/v1/wait_group.grpc.pb.h>
#include <google/protobuf/unknown_field_set.h>
#include <grpcpp/grpcpp.h>
#include <hiredis/hiredis.h>
#include <netinet/in.h>
#include <unistd.h>

#include <array>
#include <stdexcept>

namespace convene::bench {
namespace {

std::string loopback(int port) { return "127.0.0.1:" + std::to_string(port); }

// All are held until all are known, so that they differ.
std::array<int, 4> free_ports() {
  std::array<int, 4> ports{};
  std::vector<int> sockets;
  for (int& port : ports) {
    sockaddr_in address{
        .sin_family = AF_INET, .sin_port = 0, .sin_addr = {htonl(INADDR_LOOPBACK)}, .sin_zero = {}};
    auto* generic = reinterpret_cast<sockaddr*>(&address);
    socklen_t size = sizeof address;
    sockets.push_back(socket(AF_INET, SOCK_STREAM, 0));
    if (bind(sockets.back(), generic, size) != 0 || getsockname(sockets.back(), generic, &size) != 0) {
      throw std::runtime_error("no port is free");
    }
    port = ntohs(address.sin_port);
  }
  for (const int descriptor : sockets) close(descriptor);
  return ports;
}

// One thread, as in convened, with a request posted ahead for each client.
void serve_floor(int port) {
  struct EmptyCall {
    grpc::ServerContext context;
    v1::DoneRequest request;
    grpc::ServerAsyncResponseWriter<v1::DoneResponse> writer{&context};
    bool answered = false;
  };
  v1::WaitGroupService::AsyncService service;
  grpc::ServerBuilder builder;
  builder.AddListeningPort(loopback(port), grpc::InsecureServerCredentials()).RegisterService(&service);
  builder.AddChannelArgument(GRPC_ARG_ENABLE_CHANNELZ, 0);  // As in convened, where it saves time.
  const auto queue = builder.AddCompletionQueue();
  const auto server = builder.BuildAndStart();
  if (!server) throw std::runtime_error("the floor cannot listen");
  const auto post = [&] {
    auto* next = new EmptyCall;
    service.RequestDone(&next->context, &next->request, &next->writer, queue.get(), queue.get(), next);
  };
  for (int i = 0; i < 64; ++i) post();
  void* tag = nullptr;
  for (bool ok = false; queue->Next(&tag, &ok);) {
    auto* empty_call = static_cast<EmptyCall*>(tag);
    if (std::exchange(empty_call->answered, true)) {
      delete empty_call;
    } else {
      empty_call->writer.Finish({}, grpc::Status::OK, empty_call);
      post();
    }
  }
}

}  // namespace

std::shared_ptr<grpc::Channel> own_channel(const std::string& address) {
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  return grpc::CreateCustomChannel("ipv4:" + address, grpc::InsecureChannelCredentials(), arguments);
}

Client::Client(const std::string& address) : stub_(own_channel(address)) {}

void Client::call(const std::string& method, const Message& request, Message* response) {
  Call call;
  begin(call, method, request, queue_, response);
  finish_one(queue_);
}

void Client::begin(Call& call, const std::string& method, const Message& request,
                   grpc::CompletionQueue& queue, Message* response) {
  call.context.set_deadline(std::chrono::system_clock::now() + 2 * test::patience);
  call.method = method;
  call.reader = stub_.PrepareUnaryCall(&call.context, method, request, &queue);
  call.reader->StartCall();
  call.reader->Finish(response != nullptr ? response : &call.ignored, &call.status, &call);
}

void Client::finish_one(grpc::CompletionQueue& queue) {
  void* tag = nullptr;
  bool ok = false;
  queue.Next(&tag, &ok);
  const Call& call = *static_cast<Call*>(tag);
  if (!call.status.ok())
    throw std::runtime_error(call.method + " at " + call.context.peer() + ": " + call.status.error_message());
}

std::string group_method(const std::string& name) { return "/convene.v1.WaitGroupService/" + name; }

Caller grpc_caller(const std::string& address, const std::string& method,
                   const std::function<const Message&()>& request) {
  struct State {
    explicit State(const std::string& peer) : client(peer) {}
    grpc::CompletionQueue queue;
    Client client;
    std::optional<Client::Call> call;
  };
  const auto state = std::make_shared<State>(address);
  return {[=] { state->client.begin(state->call.emplace(), method, request(), state->queue); },
          [=] {
            Client::finish_one(state->queue);
            state->call.reset();
          }};
}

Peers::Peers() {
  const std::array<int, 4> ports = free_ports();
  floor_port_ = ports[0];
  etcd_port_ = ports[1];
  redis_port_ = ports[2];
  const std::string clients = "http://" + loopback(etcd_port_);
  const std::string members = "http://" + loopback(ports[3]);
  floor_.emplace([this] { serve_floor(floor_port_); });
  etcd_.emplace(std::vector<std::string>{"etcd", "--data-dir", directory_ / "etcd", "--listen-client-urls",
                                         clients, "--advertise-client-urls", clients, "--listen-peer-urls",
                                         members, "--initial-advertise-peer-urls", members,
                                         "--initial-cluster", "default=" + members});
  redis_.emplace(std::vector<std::string>{"redis-server", "--bind", "127.0.0.1", "--port",
                                          std::to_string(redis_port_), "--save", "", "--dir",
                                          directory_.path()});
  std::string cause;
  const bool up = test::eventually([&] {
    try {
      for (const Caller& caller : {floor(), etcd(), redis()}) caller();
      return true;
    } catch (const std::runtime_error& error) {
      cause = error.what();
      return false;
    }
  });
  if (!up) throw std::runtime_error("a peer did not start: " + cause + "\n" + etcd_->err() + redis_->out());
}

Caller Peers::floor() const {
  return grpc_caller(loopback(floor_port_), group_method("Done"), v1::DoneRequest::default_instance);
}

// A PutRequest is a key in field 1 and a value in field 2.
Caller Peers::etcd() const {
  google::protobuf::Empty put;
  google::protobuf::UnknownFieldSet& fields =
      *google::protobuf::Empty::GetReflection()->MutableUnknownFields(&put);
  fields.AddLengthDelimited(1, "counter");
  fields.AddLengthDelimited(2, "1");
  return grpc_caller(loopback(etcd_port_), "/etcdserverpb.KV/Put", [put]() -> const Message& { return put; });
}

std::string Peers::etcd_address() const { return loopback(etcd_port_); }

Caller Peers::redis() const {
  const std::shared_ptr<redisContext> connection(redisConnect("127.0.0.1", redis_port_), redisFree);
  return {[connection] {
            redisAppendCommand(connection.get(), "DECR counter");
            redisBufferWrite(connection.get(), nullptr);
          },
          [connection] {
            void* reply = nullptr;
            const bool counted = redisGetReply(connection.get(), &reply) == REDIS_OK &&
                                 static_cast<redisReply*>(reply)->type == REDIS_REPLY_INTEGER;
            freeReplyObject(reply);
            if (!counted) throw std::runtime_error("DECR failed");
          }};
}

}  // namespace convene::bench
