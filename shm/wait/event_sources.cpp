#include "shm/wait/event_sources.hpp"

#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/inotify.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include <array>

#include "shm/base/cancellation.hpp"
#include "shm/base/text.hpp"

namespace convene::shm {
namespace {

constexpr std::string_view poller_subject = "a poller";

File checked(int descriptor) {
  if (descriptor < 0) throw_errno(poller_subject, "open its descriptors");
  return {descriptor, {}};
}

}  // namespace

EventSources::EventSources()
    : epoll_(checked(epoll_create1(EPOLL_CLOEXEC))),
      timer_(checked(timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC))),
      flag_(checked(eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC))) {
  if (!listen_to(timer_) || !listen_to(flag_)) throw_errno(poller_subject, "set up its descriptor");
}

bool EventSources::listen_to(const File& source) const {
  epoll_event event{.events = EPOLLIN, .data = {.fd = source.descriptor()}};
  return epoll_ctl(descriptor(), EPOLL_CTL_ADD, source.descriptor(), &event) == 0;
}

void EventSources::take_over_descriptor(EventSources& old) {
  if (dup3(descriptor(), old.descriptor(), O_CLOEXEC) < 0)
    throw_errno(poller_subject, "renew its descriptor");
  std::swap(epoll_, old.epoll_);
}

int EventSources::add_watch(const std::string& path) {
  if (!inotify_) {
    File instance(inotify_init1(IN_NONBLOCK | IN_CLOEXEC), {});
    if (!instance || !listen_to(instance)) return -1;
    inotify_ = std::move(instance);
  }
  return inotify_add_watch(inotify_.descriptor(), path.c_str(),
                           IN_ATTRIB | IN_CLOSE_WRITE | IN_MOVE_SELF | IN_DONT_FOLLOW);
}

void EventSources::remove_watch(int watch) const { inotify_rm_watch(inotify_.descriptor(), watch); }

void EventSources::wake_by(Deadline time) {
  if (time >= timer_at_) return;
  if (time <= Clock::now()) return wake();
  timer_at_ = time;
  const itimerspec once{.it_interval = {}, .it_value = to_timespec(time.time_since_epoch())};
  timerfd_settime(timer_.descriptor(), TFD_TIMER_ABSTIME, &once, nullptr);
}

void EventSources::wake() const {
  const NoCancellation uncancelled;
  eventfd_write(flag_.descriptor(), 1);
}

void EventSources::drain(const std::function<void(int, bool)>& on_event) {
  const NoCancellation uncancelled;
  std::array<epoll_event, 3> ready{};
  const int count = epoll_wait(descriptor(), ready.data(), ready.size(), 0);
  for (int index = 0; index < count; ++index) {
    const int source = ready.at(static_cast<std::size_t>(index)).data.fd;
    if (source == inotify_.descriptor()) {
      read_file_events(on_event);
    } else if (eventfd_t times = 0; eventfd_read(source, &times) == 0 && source == timer_.descriptor()) {
      timer_at_ = never;
    }
  }
}

void EventSources::read_file_events(const std::function<void(int, bool)>& on_event) const {
  // The events of a watched file carry no name, so all are of one size.
  alignas(inotify_event) std::array<char, 1024 * sizeof(inotify_event)> buffer;
  const ssize_t size = read(inotify_.descriptor(), buffer.data(), buffer.size());
  for (ssize_t offset = 0; offset < size; offset += ssize_t{sizeof(inotify_event)}) {
    const auto& event = *reinterpret_cast<const inotify_event*>(buffer.data() + offset);
    on_event(event.wd, (event.mask & (IN_CLOSE_WRITE | IN_Q_OVERFLOW)) != 0);
  }
  if (size == std::ssize(buffer)) wake();  // An edge-triggered loop would not come back for the rest.
}

}  // namespace convene::shm
