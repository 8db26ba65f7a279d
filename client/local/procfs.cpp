#include "client/local/procfs.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>

namespace convene::detail {
namespace {

template <class Number>
Number leading_number(std::string_view text) {
  Number number = 0;
  std::from_chars(text.begin(), text.end(), number);
  return number;
}

int open_numbered(int parent, std::string_view prefix, int number, std::string_view suffix) {
  std::array<char, 64> path{};
  char* digits = std::ranges::copy(prefix, path.data()).out;
  std::ranges::copy(suffix, std::to_chars(digits, digits + 12, number).ptr);
  return openat(parent, path.data(), O_RDONLY | O_CLOEXEC);
}

// A "children" file has a space after each number.
void read_children(int file, const std::function<void(ProcId)>& visit) {
  std::array<char, 4096> block;
  pid_t child = 0;
  for (ssize_t size = 0; (size = read(file, block.data(), block.size())) > 0;) {
    for (const char byte : std::string_view(block.data(), static_cast<std::size_t>(size))) {
      if (byte == ' ') visit(ProcId{child});
      child = byte == ' ' ? 0 : 10 * child + (byte - '0');
    }
  }
}

}  // namespace

ProcId own_proc_id() {
  std::array<char, 16> target{};
  if (readlink("/proc/self", target.data(), target.size() - 1) <= 0) return ProcId::none;
  return ProcId{leading_number<pid_t>(target.data())};
}

void for_each_numbered_entry(int parent, const char* path, const std::function<void(int)>& visit) {
  const int directory = openat(parent, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (directory < 0) return;
  alignas(dirent64) std::array<char, 4096> entries;
  for (ssize_t size = 0; (size = getdents64(directory, entries.data(), entries.size())) > 0;) {
    for (ssize_t at = 0; at < size;) {
      const auto* entry = reinterpret_cast<const dirent64*>(entries.data() + at);
      at += entry->d_reclen;
      if (entry->d_name[0] >= '0' && entry->d_name[0] <= '9') visit(leading_number<int>(entry->d_name));
    }
  }
  close(directory);
}

// The line is "pid (name) state parent group session ...", and the name may hold any byte. See proc(5).
ProcEntry::ProcEntry(ProcId number)
    : id_(number), directory_(open_numbered(AT_FDCWD, "/proc/", static_cast<pid_t>(number), "")) {
  std::array<char, 1024> buffer;
  const int file = openat(directory_, "stat", O_RDONLY | O_CLOEXEC);
  if (file < 0) return;
  const ssize_t size = read(file, buffer.data(), buffer.size());
  close(file);
  std::string_view line(buffer.data(), static_cast<std::size_t>(std::max<ssize_t>(size, 0)));
  const std::size_t name_begin = line.find('(') + 1;
  const std::size_t name_end = line.rfind(") ");
  if (name_end == line.npos) return;
  line.copy(name_.data(), std::min(name_end - name_begin, name_.size() - 1), name_begin);
  line.remove_prefix(name_end + 2);
  constexpr int ignored_field = 33;
  for (int field = 3; field <= ignored_field && !line.empty(); ++field) {
    if (field == 3) state_ = line.front();
    if (field == 4) parent_ = ProcId{leading_number<pid_t>(line)};
    if (field == 5) group_ = ProcId{leading_number<pid_t>(line)};
    if (field == 6) session_ = ProcId{leading_number<pid_t>(line)};
    if (field == ignored_field) ignored_ = leading_number<std::uint64_t>(line);
    line.remove_prefix(std::min(line.find(' '), line.size() - 1) + 1);
  }
}

ProcEntry::~ProcEntry() {
  if (directory_ >= 0) close(directory_);
}

bool ProcEntry::send(int signal) const {
  return syscall(SYS_pidfd_send_signal, directory_, signal, nullptr, 0) == 0;
}

void ProcEntry::for_each_child(const std::function<void(ProcId)>& visit) const {
  const auto visit_thread = [&](int thread) {
    const int file = open_numbered(directory_, "task/", thread, "/children");
    if (file < 0) return;
    read_children(file, visit);
    close(file);
  };
  const auto visit_if_child = [&](int process) {
    if (ProcEntry(ProcId{process}).parent() == id_) visit(ProcId{process});
  };
  // A kernel that was built without CONFIG_PROC_CHILDREN leaves only the slow way.
  if (access("/proc/thread-self/children", F_OK) == 0) {
    for_each_numbered_entry(directory_, "task", std::ref(visit_thread));
  } else {
    for_each_numbered_entry(AT_FDCWD, "/proc", std::ref(visit_if_child));
  }
}

}  // namespace convene::detail
