#include "shm/owner/exit_alarm.hpp"

#include <fcntl.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>

#include "shm/owner/fork.hpp"
#include "shm/owner/processes.hpp"
#include "shm/segment/file.hpp"

namespace convene::shm {
namespace {

// Only the kernel reads this page. Its address stays ours for good, since the robust list may still name it.
constinit void* alarm_page = nullptr;

void blank_alarm_page() {
  const int place = alarm_page != nullptr ? MAP_FIXED : 0;
  void* page = mmap(alarm_page, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | place, -1, 0);
  if (page != MAP_FAILED) alarm_page = page;
}

// Points the pending operation of the first thread at the alarm or away from it. glibc writes that field at
// the start of each operation on a robust mutex, clears it at the end, and never reads it. So taking it while
// it is null does the thread's mutexes no harm.
void name_alarm(bool named) {
  robust_list_head* head = alarm_page != nullptr ? robust_list_of(getpid()).value_or(nullptr) : nullptr;
  if (head == nullptr) return;
  auto* entry = reinterpret_cast<robust_list*>(static_cast<char*>(alarm_page) - head->futex_offset);
  robust_list* expected = named ? nullptr : entry;
  std::atomic_ref(head->list_op_pending).compare_exchange_strong(expected, named ? entry : nullptr);
}

// A child inherits the field, and holds nothing yet.
[[gnu::constructor(101)]] void spare_children() {
  pthread_atfork(nullptr, nullptr, [] { name_alarm(false); });
}

// The file stays mapped until the last copy goes, for whichever directory. After that its tmpfs can be
// unmounted.
std::shared_ptr<void> map_alarm_file(const std::string& directory) {
  static auto& shared = *new std::weak_ptr<void>;  // Never destroyed, since threads may outlive `main`.
  const std::string path = directory + '/' + exit_alarm_file;
  const File file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY), {});
  if (file && alarm_page == nullptr) blank_alarm_page();
  if (!file || alarm_page == nullptr ||
      mmap(alarm_page, 1, PROT_READ, MAP_SHARED | MAP_FIXED, file.descriptor(), 0) == MAP_FAILED) {
    return nullptr;
  }
  std::shared_ptr<void> mapping = shared.lock();
  if (mapping) return mapping;
  mapping.reset(alarm_page, [](void*) {
    const ForkGuard guard;
    if (shared.expired()) blank_alarm_page();
  });
  shared = mapping;
  return mapping;
}

}  // namespace

void ExitAlarm::set(const std::string& directory) {
  if (!mapping_) mapping_ = map_alarm_file(directory);
  if (mapping_) name_alarm(true);
}

}  // namespace convene::shm
