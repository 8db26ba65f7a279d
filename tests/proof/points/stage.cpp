#include "tests/proof/points/stage.hpp"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <filesystem>

#include "shm/objects/lifetime.hpp"
#include "tests/support/process.hpp"
#include "tests/support/temp_dir.hpp"

namespace convene::proof {
namespace {

using Fate = Stage::Fate;

void play(const std::function<void(Stage&)>& scenario, Stage& stage, const test::TempDir& directory) {
  alarm(static_cast<unsigned>(test::patience.count()));
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  start_simulation();
  scenario(stage);
  for (const std::string& name : directory.files()) std::filesystem::remove(directory / name);
}

// Every trial is a fork of the same process, which allocates nothing in between. So each victim starts with
// the same memory, and takes the same path through the allocator.
bool passes(const std::function<void(Stage&)>& scenario, const test::TempDir& directory, Trace& trace,
            Fate fate, std::size_t point) {
  const pid_t trial = fork();
  if (trial == 0) {
    try {
      Stage stage(trace, fate, point);
      play(scenario, stage, directory);
    } catch (const std::exception& error) {
      ADD_FAILURE() << error.what();
    }
    while (waitpid(-1, nullptr, WNOHANG) > 0) continue;
    _exit(0);
  }
  int status = -1;
  waitpid(trial, &status, 0);
  return status == 0 && test::child_failures() == 0;
}

struct Tally {
  std::size_t points = 0, kills = 0, stops = 0;

  void print(const char* title) const {
    std::printf("%s: %zu points; tried %zu kills and %zu stops (%s)\n", title, points, kills, stops,
                tries_all() ? "every instruction" : "one point of each class with the same outcome");
  }
  static bool tries_all() { return std::getenv("CONVENE_EVERY_INSTRUCTION") != nullptr; }
};

class Total final : public testing::Environment {
 public:
  void TearDown() override { tally.print("in all"); }
  Tally tally;
};

auto* const total = static_cast<Total*>(testing::AddGlobalTestEnvironment(new Total));

}  // namespace

void Stage::interrupt(const std::function<void()>& cue, int sleeps) {
  victim_->on_sleep = [&] {
    if (--sleeps != 0 || !cue) return;
    slept_ = true;
    cue();
  };
  fate_ == Fate::recorded ? victim_->record(trace_) : victim_->replay(trace_, point_);
  victim_->on_sleep = nullptr;
  finished_ = fate_ == Fate::recorded || point_ == trace_.length;
  if (killed()) victim_->kill();
  if (cue && !slept_) cue();
}

void Stage::resume(const std::function<void()>& cue) {
  if (killed()) return;
  victim_->on_sleep = cue;
  victim_->finish();
  finished_ = true;
}

void at_every_point(const std::function<void(Stage&)>& scenario) {
  const test::TempDir directory;
  test::write_file(directory / ".roll", "");
  // Keeps the tables that the checksum and the unwinder build at their first use out of the traces.
  EXPECT_ERRC(negative_count, WaitGroup::create().done());
  const test::Scratch<Trace> trace;
  static_cast<void>(std::fflush(nullptr));
  ASSERT_TRUE(passes(scenario, directory, *trace, Fate::recorded, 0)) << "without any interruption";

  Tally tally{.points = trace->length + 1};
  for (std::size_t point = 0; point <= trace->length; ++point) {
    const bool always = Tally::tries_all() || point == 0 || point == trace->length;
    const Effect last = always ? Effect::changes : trace->steps[point - 1].effect;
    // The first turn of a repeated string instruction stands for the rest.
    const auto repeats = [&](std::size_t back) {
      return trace->steps[point - back].address == trace->steps[point].address;
    };
    if (!always && point > 1 && repeats(1) && repeats(2)) continue;
    for (const Fate fate : {Fate::killed, Fate::stopped}) {
      if (last < (fate == Fate::killed ? Effect::changes : Effect::reads)) continue;
      ++(fate == Fate::killed ? tally.kills : tally.stops);
      ASSERT_TRUE(passes(scenario, directory, *trace, fate, point))
          << (fate == Fate::killed ? "killed" : "stopped") << " after " << point << " of " << trace->length
          << " instructions, at address " << reinterpret_cast<void*>(trace->steps[point].address);
    }
  }
  tally.print("operation");
  total->tally = {total->tally.points + tally.points, total->tally.kills + tally.kills,
                  total->tally.stops + tally.stops};
}

pid_t die_in(const std::function<void()>& body) { return Tracee(body).pid(); }

bool succeeds_or(Errc refusal, const std::function<void()>& action) {
  try {
    action();
    return true;
  } catch (const Error& error) {
    EXPECT_EQ(error.errc(), refusal) << error.what();
    return false;
  }
}

void expect_no_leak(std::string_view name) {
  const auto object = shm::open(shm::Directory::find({}), name, shm::Object::Role::visitor);
  object->recover(shm::Search::everyone);
  for (shm::u32 slot = 1; slot <= object->capacity(); ++slot) {
    const shm::Cell cell = object->cell(slot);
    if (cell.use == shm::Use::free || cell.is_record()) continue;
    EXPECT_EQ(object->holder_of(slot).pid, getpid()) << "slot " << slot << " has leaked";
  }
}

}  // namespace convene::proof
