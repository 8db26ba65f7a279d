#pragma once

#include <functional>
#include <string>

#include "shm/base/clock.hpp"
#include "shm/segment/file.hpp"

namespace convene::shm {

/// Files' events, a timer and a flag, behind one epoll descriptor.
class EventSources {
 public:
  /// Stands for every watch when the kernel has dropped events.
  static constexpr int all_watches = -1;

  EventSources();

  [[nodiscard]] int descriptor() const { return epoll_.descriptor(); }
  /// Becomes the descriptor that `old` had.
  void take_over_descriptor(EventSources& old);

  /// Negative if the path is out of reach, as after `setuid` or `chroot`, or if the user has no inotify
  /// instance or watch left. The caller must then look at the file now and then.
  [[nodiscard]] int add_watch(const std::string& path);
  void remove_watch(int watch) const;

  /// Makes the descriptor readable by that time.
  void wake_by(Deadline time);
  /// The same at once. Any thread may call it.
  void wake() const;

  /// Reads all that has made the descriptor readable. `closed` means that a writer has let go of the file.
  void drain(const std::function<void(int watch, bool closed)>& on_event);

 private:
  [[nodiscard]] bool listen_to(const File& source) const;
  void read_file_events(const std::function<void(int, bool)>& on_event) const;

  File epoll_;
  File inotify_;  // Opened for the first watch.
  File timer_;
  File flag_;
  Deadline timer_at_ = never;
};

}  // namespace convene::shm
