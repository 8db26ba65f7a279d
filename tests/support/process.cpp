#include "tests/support/process.hpp"

#include <fcntl.h>
#include <grp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <iostream>
#include <stdexcept>
#include <system_error>
#include <utility>

namespace convene::test {
namespace {

int checked(int result, const std::string& action) {
  if (result < 0) throw std::system_error(errno, std::generic_category(), action);
  return result;
}

void die_with(pid_t parent) {
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  // A parent outside this PID namespace shows as 0.
  if (const pid_t now = ::getppid(); now != parent && now != 0) die();
}

[[noreturn]] void run_child(const std::function<void()>& body) noexcept {
  int status = 0;
  try {
    body();
  } catch (const std::exception& error) {
    std::cerr << "child " << ::getpid() << " threw: " << error.what() << '\n';
    ++child_failures();
    status = 1;
  }
  static_cast<void>(std::fflush(nullptr));
  ::_exit(status);
}

}  // namespace

std::atomic<int>& child_failures() {
  static const Scratch<std::atomic<int>> count;
  return *count;
}

Child::Child(const std::function<void()>& body) {
  child_failures();  // Mapped before the fork, or it would not be shared.
  static_cast<void>(std::fflush(nullptr));
  const pid_t parent = ::getpid();
  pid_ = checked(::fork(), "fork");
  ::setpgid(pid_, pid_);  // On both sides, so that neither runs ahead of it.
  if (pid_ != 0) return;
  die_with(parent);
  run_child(body);
}

Child::Child(Child&& other) noexcept : pid_(std::exchange(other.pid_, 0)), status_(other.status_) {}

Child& Child::operator=(Child&& other) noexcept {
  Child replaced(std::move(other));
  std::swap(pid_, replaced.pid_);
  std::swap(status_, replaced.status_);
  return *this;
}

Child::~Child() {
  if (pid_ == 0 || status_) return;
  // If the caller reaped it, or this is a forked copy, the number is not ours to kill.
  siginfo_t info{};
  if (::waitid(P_PID, static_cast<id_t>(pid_), &info, WEXITED | WNOHANG | WNOWAIT) != 0) return;
  ::kill(-pid_, SIGKILL);
  ::kill(pid_, SIGKILL);
  TEMP_FAILURE_RETRY(::waitpid(pid_, nullptr, 0));
}

bool Child::running() {
  int raw = 0;
  if (pid_ != 0 && !status_ && checked(::waitpid(pid_, &raw, WNOHANG), "wait for a child") == pid_) {
    if (WIFEXITED(raw)) status_ = WEXITSTATUS(raw);
    if (WIFSIGNALED(raw)) status_ = 128 + WTERMSIG(raw);
  }
  return pid_ != 0 && !status_;
}

int Child::wait(std::chrono::nanoseconds limit) {
  if (!eventually([this] { return !running(); }, limit)) {
    throw std::runtime_error("child " + std::to_string(pid_) + " did not end in time");
  }
  return status_.value();
}

void Child::signal(int number) const {
  if (pid_ != 0 && !status_) ::kill(pid_, number);
}

int Child::kill() {
  signal(SIGKILL);
  return wait();
}

void Child::stop() const {
  if (pid_ == 0 || status_) return;
  signal(SIGSTOP);
  siginfo_t info{};
  TEMP_FAILURE_RETRY(::waitid(P_PID, static_cast<id_t>(pid_), &info, WSTOPPED | WEXITED | WNOWAIT));
}

void die() {
  static_cast<void>(std::raise(SIGKILL));
  ::_exit(killed);  // The first process of a PID namespace cannot signal itself.
}

void become(uid_t uid, gid_t gid, const std::vector<gid_t>& groups) {
  const pid_t parent = ::getppid();
  checked(::setgroups(groups.size(), groups.data()), "setgroups");
  checked(::setresgid(gid, gid, gid), "setresgid");
  checked(::setresuid(uid, uid, uid), "setresuid");
  // A change of user resets both of these. The first gives the process its own /proc entries back.
  ::prctl(PR_SET_DUMPABLE, 1);
  die_with(parent);
}

void exec(const std::vector<std::string>& argv) {
  std::vector<std::string> words = argv;
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  ::execvp(words.at(0).c_str(), pointers.data());
  throw std::system_error(errno, std::generic_category(), "exec " + words.front());
}

Capture::Capture() : descriptor_(checked(::memfd_create("capture", MFD_CLOEXEC), "memfd_create")) {
  checked(::fcntl(descriptor_, F_SETFL, O_APPEND), "fcntl");
}

Capture::~Capture() { ::close(descriptor_); }

void Capture::take_over(int descriptor) const { checked(::dup2(descriptor_, descriptor), "dup2"); }

std::string Capture::text() const {
  std::string text;
  std::array<char, 4096> block{};
  ssize_t got = 0;
  while ((got = ::pread(descriptor_, block.data(), block.size(), static_cast<off_t>(text.size()))) > 0) {
    text.append(block.data(), static_cast<std::size_t>(got));
  }
  return text;
}

Program::Program(const std::vector<std::string>& argv, const std::function<void()>& prepare)
    : process_([&] {
        checked(::dup2(::open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO), "open /dev/null");
        out_.take_over(STDOUT_FILENO);
        err_.take_over(STDERR_FILENO);
        if (prepare) prepare();
        exec(argv);
      }) {}

Outcome run(const std::vector<std::string>& argv, const std::function<void()>& prepare,
            std::chrono::nanoseconds limit) {
  Program program(argv, prepare);
  const int status = program.process().wait(limit);
  return {status, program.out(), program.err()};
}

}  // namespace convene::test
