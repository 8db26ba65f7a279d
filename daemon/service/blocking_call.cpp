#include "daemon/service/blocking_call.hpp"

namespace convene::daemon {

BlockingCall::BlockingCall(Service& service, Call call, Timeouts timeouts, Reply<Answer> reply)
    : service_(service),
      call_(std::move(call)),
      timeout_(service.scheduler.after(timeouts.all)),
      appear_by_(std::min(timeout_, service.scheduler.after(timeouts.appear))),
      reply_(std::move(reply)) {}

// The daemon may not know yet that the caller of an earlier attempt has gone. If both stood in line, the
// lease or the signal would go to that one, and be lost.
void BlockingCall::begin() {
  std::shared_ptr<BlockingCall>* entry = service_.parked.earlier_attempt(call_);
  if (entry == nullptr) return apply();
  const std::shared_ptr<BlockingCall> earlier = std::exchange(*entry, shared_from_this());
  stage_ = earlier->stage_;
  wait_ = std::move(earlier->wait_);
  position_ = earlier->position_;
  set_timer();
  // Attempts may arrive out of order, so the displaced one may be the one whose caller still listens.
  earlier->end(displaced_by_repeat(call_.name));
}

void BlockingCall::cancel() {
  if (stage_ != Stage::over) end(make_error(Errc::cancelled, call_.name, "the call was cancelled"));
}

void BlockingCall::apply() {
  unpark();
  stage_ = Stage::applying;
  service_.backend.apply(
      call_, [self = shared_from_this()](Result<Answer> result) { self->on_applied(std::move(result)); });
}

void BlockingCall::on_applied(Result<Answer> result) {
  if (stage_ == Stage::over) return;
  if (Answer* answer = std::get_if<Answer>(&result); answer != nullptr && answer->wait) {
    park(Stage::awaiting_object, std::move(answer->wait));
  } else if (errc_of(result) == Errc::not_found && service_.scheduler.now() < appear_by_) {
    park(Stage::awaiting_name, service_.backend.await_name(call_.name));
  } else {
    end(std::move(result));
  }
}

void BlockingCall::park(Stage stage, std::shared_ptr<PendingWait> wait) {
  if (std::cmp_greater_equal(service_.parked.size(), service_.limits.waits)) {
    return end(limit_reached(call_.name, service_.parked.size(),
                             "waits in flight; try again later, or raise --max-waits"));
  }
  stage_ = stage;
  wait_ = std::move(wait);
  position_ = service_.parked.add(call_.name, wait_->place, shared_from_this());
  set_timer();
  service_.parked.changed(call_.name);  // It may have ended before the back end began to report changes.
}

// When the time for the name is up, one last attempt gives the answer.
void BlockingCall::set_timer() {
  const bool for_name = stage_ == Stage::awaiting_name;
  timer_ = service_.scheduler.at(for_name ? appear_by_ : timeout_, [this, for_name] {
    const std::shared_ptr<BlockingCall> self = shared_from_this();
    for_name ? apply() : time_out();
  });
}

std::optional<Deadline> BlockingCall::poll() {
  Result<PendingWait::Progress> result = result_of([&] { return wait_->poll(); });
  auto* progress = std::get_if<PendingWait::Progress>(&result);
  if (progress != nullptr && !progress->answer && progress->again == PendingWait::Again::no) {
    committing_ = progress->committing;
    return progress->poll_again;
  }
  if (progress == nullptr) {
    end(std::get<1>(result));
  } else if (stage_ == Stage::awaiting_name || !progress->answer) {
    if (auto* begin = std::get_if<op::Begin>(&call_.operation)) {
      begin->holder_lives = progress->again == PendingWait::Again::holder_lives;
    }
    apply();
  } else {
    end(std::move(*progress->answer));
  }
  return std::nullopt;
}

void BlockingCall::refresh_receipt() {
  if (wait_) wait_->refresh_receipt();
}

// The status says who is outstanding. It also recovers after the dead and brings the back end up to date, so
// the poll after it is the last word: a timeout never hides a zero or a death.
void BlockingCall::time_out() {
  service_.queries.status(call_.name, call_.deadline,
                          [self = shared_from_this()](const auto& status) { self->on_status(status); });
}

void BlockingCall::on_status(const Result<std::shared_ptr<SharedStatus>>& status) {
  if (stage_ != Stage::awaiting_object) return;
  wait_->time_is_up = true;
  if (!poll()) return;
  if (status.index() != 0) {
    return end(errc_of(status) == Errc::not_found ? removed_during_wait(call_.name) : std::get<1>(status));
  }
  committing_ ? time_out() : end(std::make_exception_ptr(TimedOut(std::get<0>(status))));
}

void BlockingCall::unpark() {
  service_.scheduler.cancel(timer_);
  if (!wait_) return;
  service_.parked.erase(call_.name, position_);
  wait_.reset();
  service_.parked.changed(call_.name);  // Those behind it may now go on.
}

void BlockingCall::end(Result<Answer> result) {
  stage_ = Stage::over;
  std::exchange(reply_, {})(std::move(result));
  unpark();
}

}  // namespace convene::daemon
