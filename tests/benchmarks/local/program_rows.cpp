// The rows that need the daemon or the command line.

#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <convene/convene.hpp>
#include <cstdlib>
#include <optional>
#include <thread>

#include "tests/benchmarks/local/peers.hpp"
#include "tests/benchmarks/local/trial.hpp"
#include "tests/support/daemon.hpp"

namespace convene::bench {
namespace {

std::string trial_directory() { return std::getenv("CONVENE_DIR"); }

// From just before `kill` until a waiter that was fast asleep has returned.
Clock::duration kill_to_return(const std::function<void()>& hold, const std::function<void()>& wait,
                               int pause_us) {
  const test::Scratch<Clock::time_point> killed_at;
  const test::Handshake holding;
  const test::Child worker([&] {
    hold();
    holding.post();
    test::hang();
  });
  holding.wait();
  const test::Child killer([&] {
    std::this_thread::sleep_for(std::chrono::microseconds(pause_us));
    *killed_at = Clock::now();
    worker.signal(SIGKILL);
    test::hang();
  });
  wait();
  return Clock::now() - *killed_at;
}

void await_loss(const std::function<void()>& wait) {
  try {
    wait();
  } catch (const TaskFailed&) {
    return;
  }
  throw std::logic_error("the kill passed for success");
}

Cost kill_a_remote_worker() {
  const test::Daemon daemon(trial_directory());
  const auto group = WaitGroup::create("g");
  return median_of(5, [&] {
    test::Program worker({CONVENE_PATH, "run", "g", "--start", "--server", daemon.address(),
                          "--reconnect-within", "50ms", "--", "sh", "-c", "echo running; exec sleep 100"});
    if (!test::eventually([&] { return !worker.out().empty(); })) throw std::runtime_error(worker.err());
    const Clock::time_point killed_at = Clock::now();
    worker.process().signal(SIGKILL);
    await_loss([&] { group.wait(); });
    const Clock::duration time = Clock::now() - killed_at;
    group.clear_failures();
    return time;
  });
}

Cost kill_with_convene(bool with_daemon) {
  std::optional<test::Daemon> daemon;
  if (with_daemon) daemon.emplace(trial_directory());
  const auto group = WaitGroup::create();
  int sample = 0;
  return median_of(with_daemon ? 31 : 7, [&] {
    Task task;
    const auto wait = [&] { await_loss([&] { group.wait(); }); };
    // Without the daemon, the kills are spread over the waiter's tick.
    const auto took =
        kill_to_return([&] { task = group.start(); }, wait, with_daemon ? 10'000 : ++sample * 8'000);
    group.clear_failures();
    return took;
  });
}

struct Death {
  std::size_t resident_bytes = 1;
  std::size_t crowd = 0;  // Of other holders.
  bool with_daemon = false;
};

// The worker has four threads, as large programs do.
void grow(std::size_t resident_bytes) {
  if (mmap(nullptr, resident_bytes, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0) ==
      MAP_FAILED)
    throw std::bad_alloc();
  for (int more = 0; more < 3; ++more) std::thread(test::hang).detach();
}

// The kills are spread over the waiter's tick.
Cost kill_over_a_tick(const Death& death, const std::function<Clock::duration(int pause_us)>& kill) {
  std::optional<test::Daemon> daemon;
  if (death.with_daemon) daemon.emplace(trial_directory());
  int sample = 0;
  return median_of(3, [&] { return kill(20'000 * ++sample - 10'000); });
}

Cost kill_a_task(const Death& death) {
  const auto group = WaitGroup::create();
  const test::Handshake started;
  std::vector<test::Child> others;
  others.reserve(death.crowd);
  while (others.size() < death.crowd) {
    others.emplace_back([&] {
      const Task task = group.start();
      started.post();
      test::hang();
    });
    started.wait();
  }
  return kill_over_a_tick(death, [&](int pause_us) {
    Task task;
    const auto hold = [&] {
      grow(death.resident_bytes);
      task = group.start();
    };
    const auto took = kill_to_return(
        hold, [&] { await_loss([&] { group.wait({.fail_fast = true}); }); }, pause_us);
    group.clear_failures();
    return took;
  });
}

Cost kill_a_member(const Death& death) {
  return kill_over_a_tick(death, [&](int pause_us) {
    const auto barrier = Barrier::create("", 2);
    Member member;
    const auto hold = [&] {
      grow(death.resident_bytes);
      member = barrier.join();
    };
    return kill_to_return(
        hold, [&] { await_loss([&] { barrier.join().arrive_and_wait(); }); }, pause_us);
  });
}

Cost kill_a_locker(const Death& death) {
  const test::Scratch<PthreadTools::Mutex> mutex;
  return kill_over_a_tick(death, [&](int pause_us) {
    const auto hold = [&] {
      grow(death.resident_bytes);
      mutex->lock();
    };
    return kill_to_return(
        hold, [&] { const PthreadTools::Lock lock(*mutex); }, pause_us);
  });
}

void enter_death_rows() {
  enter("SIGKILL of 2 GiB to a fail_fast waiter", "pthread", [] { return kill_a_locker({2UL << 30}); });
  for (const bool with_daemon : {true, false}) {
    const char* const daemon = with_daemon ? "" : ", no daemon";
    for (const std::size_t gibibytes : {2U, 8U}) {
      const Death death{gibibytes << 30, 0, with_daemon};
      const std::string row = "SIGKILL of " + std::to_string(gibibytes) + " GiB to a ";
      enter(row + "fail_fast waiter" + daemon, "convene", [=] { return kill_a_task(death); });
      if (gibibytes == 2)
        enter(row + "barrier's member" + daemon, "convene", [=] { return kill_a_member(death); });
    }
    enter(std::string("SIGKILL among 3000 holders to a fail_fast waiter") + daemon, "convene", [=] {
      return kill_a_task({1, 3000, with_daemon});
    });
  }
}

Cost kill_with_undo() {
  SystemVGroup group;
  return median_of(
      31, [&] { return kill_to_return([&] { group.add(1, SEM_UNDO); }, [&] { group.wait(); }, 10'000); });
}

Cost run_command(int count, std::vector<std::string> words) {
  std::vector<char*> arguments;
  arguments.reserve(words.size() + 1);
  for (std::string& word : words) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  const test::Capture output;
  const test::Scratch<Cost> cost;
  test::Child runner([&] {
    output.take_over(STDOUT_FILENO);
    *cost = median_of(count, [&] {
      const auto before = Clock::now();
      pid_t pid = 0;
      int status = -1;
      if (posix_spawnp(&pid, arguments[0], nullptr, nullptr, arguments.data(), environ) == 0)
        waitpid(pid, &status, 0);
      if (status != 0) throw std::runtime_error(words[0] + " failed");
      return Clock::now() - before;
    });
  });
  if (runner.wait() != 0) throw std::runtime_error("a command of the trial failed");
  return *cost;
}

void enter_command(const std::string& row, const std::vector<std::string>& arguments, int first_count,
                   int members = 0) {
  enter("convene " + row + (members != 0 ? ", " + std::to_string(members) + " members" : ""), "convene", [=] {
    std::vector<std::string> names;
    while (std::ssize(names) < members) names.push_back(std::to_string(names.size()));
    const auto group = WaitGroup::create("group", names, first_count, {});
    const auto cond = Cond::create("cond");
    std::vector<std::string> words{CONVENE_PATH};
    words.insert(words.end(), arguments.begin(), arguments.end());
    return run_command(members != 0 ? 10 : 100, words);
  });
}

// In `script`, $0 is the command line.
Cost run_script(const std::string& script) { return run_command(1, {"bash", "-ec", script, CONVENE_PATH}); }

// From `rm` until the last of that many commands has closed its output.
Cost stop_jobs(int jobs) {
  const auto group = WaitGroup::create("group");
  std::array<int, 2> output{};
  if (pipe2(output.data(), O_CLOEXEC) != 0) throw std::runtime_error("no pipe");
  const std::string script =
      "for i in {1.." + std::to_string(jobs) + R"(}; do "$0" go group -- sleep 60; done)";
  const test::Outcome started =
      test::run({"bash", "-ec", script, CONVENE_PATH}, [&] { dup2(output[1], STDOUT_FILENO); });
  close(output[1]);
  const auto before = Clock::now();
  remove("group");
  char byte = 0;
  const bool ended = read(output[0], &byte, 1) == 0;
  close(output[0]);
  if (started.status != 0 || !ended) throw std::runtime_error("the jobs did not run: " + started.err);
  return {.wall = static_cast<double>((Clock::now() - before).count())};
}

void enter_job_rows() {
  const std::string row = "1,000 jobs, four at a time";
  enter(row, "convene", [] {
    return run_script(
        R"("$0" create g --limit 4; for i in {1..1000}; do "$0" go g -- true; done; "$0" wait g)");
  });
  enter(row, "parallel",
        [] { return run_script("export PARALLEL_HOME=$CONVENE_DIR; seq 1000 | parallel -j4 true"); });
  const std::string queued = "1,000 jobs through put and work, four at a time";
  enter(queued, "convene",
        [] { return run_script(R"(seq 1000 | "$0" put q --close; "$0" work q -j 4 -- true)"); });
  enter(queued, "parallel",
        [] { return run_script("export PARALLEL_HOME=$CONVENE_DIR; seq 1000 | parallel -j4 true"); });
  enter(queued, "xargs", [] { return run_script("seq 1000 | xargs -P4 -n1 true"); });
  for (const int jobs : {100, 1000})
    enter("convene rm, " + std::to_string(jobs) + " running jobs", "convene",
          [=] { return stop_jobs(jobs); });
}

void make_groups(int count) {
  for (int made = 0; made < count; ++made)
    WaitGroup::create(std::to_string(made), 1, {.linger = std::chrono::hours(1)});
}

}  // namespace

void enter_program_rows() {
  enter("SIGKILL to the waiter's return", "convene", [] { return kill_with_convene(true); });
  enter("SIGKILL of a remote worker to the waiter's return, reconnect_within 50 ms", "convene",
        kill_a_remote_worker);
  enter("SIGKILL to the waiter's return", "System V", kill_with_undo);
  enter("SIGKILL to the waiter's return, no daemon", "convene", [] { return kill_with_convene(false); });
  enter_death_rows();

  enter_command("done", {"done", "group"}, 100);
  for (const char* row : {"convene done", "convene run", "convene lock"}) {
    enter(row, "flock", [] { return run_command(100, {"flock", trial_directory() + "/lock", "true"}); });
  }
  enter_command("create", {"create"}, 0);
  enter_command("wait", {"wait", "group"}, 0);
  enter_command("go", {"go", "group", "--", "true"}, 0);
  enter_command("run", {"run", "group", "--", "true"}, 100);
  enter_command("lock", {"lock", "x", "--", "true"}, 0);
  enter_job_rows();
  enter_command("signal", {"signal", "cond"}, 0);
  for (const int members : {0, 1500, 15'000}) {
    enter_command("add", {"add", "group", "1"}, 0, members);
    enter_command("clear", {"clear", "group"}, 0, members);
    enter_command("status", {"status", "group"}, 0, members);
  }
  for (const int objects : {10, 1000, 100'000}) {
    const std::string size = ", " + std::to_string(objects) + " objects";
    enter("convene ls" + size, "convene", [=] {
      make_groups(objects);
      return run_command(objects > 1000 ? 1 : 11, {CONVENE_PATH, "ls"});
    });
    enter("daemon ready" + size, "convene", [=] {
      make_groups(objects);
      const auto before = Clock::now();
      const test::Daemon daemon(trial_directory());
      return Cost{.wall = static_cast<double>((Clock::now() - before).count())};
    });
  }
}

}  // namespace convene::bench
