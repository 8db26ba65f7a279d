// Segments of every released format must open in all later versions. Add fixtures; never rewrite one.

#include <gmock/gmock.h>

#include <array>
#include <convene/convene.hpp>

#include "tests/support/expect.hpp"
#include "tests/support/temp_dir.hpp"

namespace convene::proof {
namespace {

using testing::ElementsAre;

// A fixture is the first page of a segment whose users are all dead, and which lingers forever. The rest of
// the file was a hole.
class FormatOne : public testing::Test {
 protected:
  FormatOne() {
    constexpr std::uintmax_t file_size = 512 + 65'535 * 640;
    for (const std::string name : {"group", "cond", "mutex", "shared"}) {
      test::write_file(directory_ / name, test::read_file(CONVENE_FIXTURES "/format1/" + name));
      std::filesystem::resize_file(directory_ / name, file_size + (name == "shared" ? 128 : 0));
    }
  }

  test::TempDir directory_;
};

// Process 4001 failed two tasks, of which the first was cleared. It died with one labelled task, two
// unlabelled ones whose last start is unsettled, and a lease that has run out.
TEST_F(FormatOne, AGroupKeepsItsCountsHoldersAndFailures) {
  const auto group = WaitGroup::open("group");
  const std::string died = "its process died, exited or called exec";
  EXPECT_THAT(test::failures_of([&] { group.wait(); }),
              ElementsAre(Failure{4001, "gzip", "disk full"}, Failure{4001, "résumé", died, true},
                          Failure{0, "remote", "its lease ran out", true, "192.0.2.1:7"},
                          Failure{4001, "", died, true}, Failure{4001, "", died, true}));
  EXPECT_EQ(group.status().linger, forever);
  EXPECT_EQ(group.status().unclaimed, 3);
  EXPECT_EQ(group.clear_failures().size(), 5U);
  for (int unit = 0; unit < 3; ++unit) group.claim("next").done();
  group.wait();
}

// Three waiters died in line, the first of them signalled.
TEST_F(FormatOne, ACondDropsItsDeadWaiters) {
  struct Signaller {
    void lock() const {}
    void unlock() const { cond.signal(); }
    Cond cond = Cond::open("cond");
  } lock;
  EXPECT_EQ(lock.cond.waiters(), 0U);
  EXPECT_EQ(lock.cond.wait_for(lock, std::chrono::seconds(1)), std::cv_status::no_timeout);
}

TEST_F(FormatOne, AMutexNamesItsDeadHolder) {
  const auto mutex = Mutex::open("mutex");
  EXPECT_TRUE(test::throws(Errc::owner_died, [&] { mutex.lock(); }, {"pid 4001"}));
  EXPECT_TRUE(mutex.repair([] {}));
  EXPECT_TRUE(mutex.try_lock());
  mutex.unlock();
}

// Its holder died after overwriting the first number.
TEST_F(FormatOne, ASharedValueGoesBackToItsLastCommit) {
  using Numbers = std::array<std::int64_t, 3>;
  EXPECT_EQ(*Shared<Numbers>::open("shared").lock(), (Numbers{1, 2, 3}));
}

}  // namespace
}  // namespace convene::proof
