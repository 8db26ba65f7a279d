#include <convene/remote/cond.hpp>

#include "client/remote/calls.hpp"

namespace convene::remote {

Cond Cond::make(std::string_view name, bool exist_ok, const Options& options) {
  const std::shared_ptr<Session> session = Session::get(options);
  const auto request = creation_of<v1::CreateCondRequest>(name, exist_ok, options);
  return {session, call(*session, &ValueStub::CreateCond, request, name).name()};
}

Cond Cond::create(std::string_view name, const Options& options) { return make(name, false, options); }

Cond Cond::open_or_create(std::string_view name, const Options& options) { return make(name, true, options); }

Cond Cond::open(std::string_view name, const Options& options) {
  const std::shared_ptr<Session> session = Session::get(options);
  await_object(*session, name, Kind::cond, 0, options);
  return {session, std::string(name)};
}

void Cond::wake(bool all) const {
  Session& daemons = session();
  auto request = once_for<v1::SignalRequest>(name());
  request.set_all(all);
  call(daemons, &ValueStub::Signal, request, name());
}

bool Cond::wait_by(Deadline deadline, const std::stop_token& stop) const {
  Session& daemons = session();
  v1::AwaitSignalResponse response;
  return ended_in_time(block(daemons, &ValueStub::AsyncAwaitSignal, once_for<v1::AwaitSignalRequest>(name()),
                             response, name(), deadline, stop),
                       name());
}

}  // namespace convene::remote
