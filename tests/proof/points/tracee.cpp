#include "tests/proof/points/tracee.hpp"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <stdexcept>
#include <system_error>
#include <unordered_map>

#include "shm/segment/file.hpp"
#include "tests/proof/points/effect.hpp"
#include "tests/proof/points/simulation.hpp"

// The tracer tells the two apart by where the process has stopped.
asm(R"(
  .pushsection .text
  convene_trap_mark:  int3
  convene_marked:     ret
  convene_trap_sleep: int3
  convene_sleeping:   ret
  .popsection
)");
extern "C" {
[[gnu::visibility("hidden")]] void convene_trap_mark();
[[gnu::visibility("hidden")]] void convene_trap_sleep();
}

namespace convene::proof {
namespace {

bool is_after(std::uint64_t address, void (*trap)()) {
  return address == reinterpret_cast<std::uintptr_t>(trap) + 1;
}

void check_call(long result, const char* call) {
  if (result < 0) throw std::system_error(errno, std::generic_category(), call);
}

// Each traced process locks the byte at its pid, through a mapping as a seat does. While some other program
// reads its /proc entries, a dead process keeps its mappings, and this tells for how long.
shm::File open_roll() { return shm::File::open(std::string(std::getenv("CONVENE_DIR")) + "/.roll", O_RDWR); }

pid_t fork_to(const std::function<void()>& body) {
  const pid_t pid = fork();
  check_call(pid, "fork");
  if (pid != 0) return pid;
  try {
    submit();
    body();
  } catch (const std::exception& error) {
    ADD_FAILURE() << "a traced process threw: " << error.what();
  }
  _exit(0);
}

}  // namespace

void mark() { convene_trap_mark(); }

void submit() {
  const shm::File roll = open_roll();
  check_call(roll.try_lock(getpid(), F_WRLCK) ? 0 : -1, "lock the roll");
  check_call(madvise(mmap(nullptr, 1, PROT_NONE, MAP_SHARED, roll.descriptor(), 0), 1, MADV_DONTFORK), "map");
  check_call(ptrace(PTRACE_TRACEME, 0, nullptr, nullptr), "ptrace");
  before_sleeping(convene_trap_sleep);
}

Tracee::Tracee(const std::function<void()>& body) : Tracee(fork_to(body)) {}

Tracee::Tracee(pid_t child) : pid_(child) {
  if (await() == Halt::exit) throw std::runtime_error("a traced process ended before its first mark");
  check_call(ptrace(PTRACE_SETOPTIONS, pid_, nullptr, PTRACE_O_EXITKILL), "ptrace options");
}

Tracee::Halt Tracee::await() {
  for (;;) {
    siginfo_t info{};
    check_call(waitid(P_PID, static_cast<id_t>(pid_), &info, WEXITED | WSTOPPED | WNOWAIT), "waitid");
    gone_ = info.si_code != CLD_TRAPPED;
    if (info.si_code == CLD_EXITED && info.si_status == 0) return Halt::exit;
    if (gone_ || (info.si_status != SIGTRAP && info.si_status != SIGCHLD)) {
      throw std::runtime_error("a traced process got signal or status " + std::to_string(info.si_status));
    }
    waitpid(pid_, nullptr, 0);
    if (info.si_status == SIGTRAP) break;
    check_call(ptrace(PTRACE_CONT, pid_, nullptr, nullptr), "ptrace");  // Children end only within `finish`.
  }
  check_call(ptrace(PTRACE_GETREGS, pid_, nullptr, &registers_), "read registers");
  if (is_after(registers_.rip, convene_trap_mark)) return Halt::mark;
  return is_after(registers_.rip, convene_trap_sleep) ? Halt::sleep : Halt::step;
}

Tracee::Halt Tracee::proceed(bool single_step) {
  check_call(ptrace(single_step ? PTRACE_SINGLESTEP : PTRACE_CONT, pid_, nullptr, nullptr), "ptrace");
  const Halt halt = await();
  if (halt == Halt::sleep && on_sleep) on_sleep();
  return halt;
}

void Tracee::record(Trace& trace) {
  Decoder decoder(pid_);
  std::unordered_map<std::uint64_t, std::uint32_t> visits;
  std::uint64_t previous = 0;
  Halt halt = Halt::sleep;
  for (trace.length = 0;; ++trace.length, halt = proceed(true)) {
    // A repeated string instruction takes many steps and one breakpoint.
    const bool arrives = halt == Halt::step && registers_.rip != previous;
    previous = registers_.rip;
    trace.steps.at(trace.length) = {previous, arrives ? ++visits[previous] : 0,
                                    decoder.effect_at(registers_)};
    if (halt == Halt::mark || decoder.exits()) return;
  }
}

void Tracee::set_debug_register(int number, std::uint64_t value) const {
  const std::size_t offset = offsetof(user, u_debugreg) + static_cast<std::size_t>(number) * sizeof(long);
  check_call(ptrace(PTRACE_POKEUSER, pid_, offset, value), "set a hardware breakpoint");
}

// Runs to the step that is cheapest to reach by a hardware breakpoint, and single-steps from there.
void Tracee::replay(const Trace& trace, std::size_t point) {
  std::size_t at = 0;
  std::size_t cost = point;
  for (std::size_t back = 0; back < cost; ++back) {
    const std::size_t visit = trace.steps[point - back].visit;
    if (visit == 0 || visit + back >= cost) continue;
    at = point - back;
    cost = visit + back;
  }
  const auto stray = [] { throw std::runtime_error("the process has strayed from its recorded path"); };
  if (at > 0) {
    set_debug_register(0, trace.steps[at].address);
    set_debug_register(7, 1);
    for (std::uint32_t visit = 0; visit < trace.steps[at].visit;) {
      const Halt halt = proceed(false);
      if (halt == Halt::mark || halt == Halt::exit) stray();
      if (halt == Halt::step) ++visit;
    }
    set_debug_register(7, 0);
  }
  for (; at < point; ++at) proceed(true);
  if (registers_.rip != trace.steps[point].address) stray();
}

void Tracee::finish() {
  while (!gone_) proceed(false);
  kill();
}

void Tracee::kill() {
  if (!gone_) {
    ::kill(pid_, SIGKILL);
    siginfo_t info{};
    waitid(P_PID, static_cast<id_t>(pid_), &info, WEXITED | WNOWAIT);
    gone_ = true;
  }
  // The trial's alarm bounds this.
  for (const shm::File roll = open_roll(); roll.is_locked(pid_);) usleep(1000);
}

}  // namespace convene::proof
