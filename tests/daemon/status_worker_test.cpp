#include "daemon/shm/status_worker.hpp"

#include <gtest/gtest.h>

#include <atomic>

#include "tests/support/sync.hpp"
#include "tests/support/temp_dir.hpp"

namespace convene::daemon {
namespace {

// A worker that is held up in its first look until `go_on`.
class BusyWorker : public testing::Test {
 protected:
  BusyWorker() {
    ask("first");
    held.wait();
  }

  void ask(const std::string& name, detail::Deadline deadline = detail::never) {
    worker.status({.name = name, .deadline = deadline}, [this](const Outcome<Status>&) { ++answers; });
  }
  void list() {
    worker.list({}, "", 1, [this](const Outcome<Page>&) { ++answers; });
  }
  void expect_in_the_end(std::size_t all_answers, int all_looks) {
    go_on.post();
    EXPECT_TRUE(test::eventually([&] { return answers == all_answers; }));
    EXPECT_EQ(looks, all_looks);
  }

  test::TempDir directory;
  test::Handshake held;
  test::Handshake go_on;
  std::atomic<int> looks = 0;
  std::atomic<std::size_t> answers = 0;
  StatusWorker worker{shm::Directory::find(directory.path()), [this](const std::string&) {
                        if (++looks > 1) return;
                        held.post();
                        go_on.wait();
                      }};
};

TEST_F(BusyWorker, QueuedCallersShareOneLookThatBeginsAfterTheyAsked) {
  for (int caller = 0; caller < 100; ++caller) ask("first");
  ask("too late", {});
  expect_in_the_end(102, 2);
}

TEST_F(BusyWorker, AFullQueueRefusesAtOnceAndAnswersThoseInIt) {
  for (std::size_t caller = 0; caller < StatusWorker::max_statuses; ++caller) ask("g");
  for (std::size_t caller = 0; caller < StatusWorker::max_pages; ++caller) list();
  EXPECT_THROW(ask("g"), Error);
  EXPECT_THROW(list(), Error);
  expect_in_the_end(1 + StatusWorker::max_statuses + StatusWorker::max_pages, 2);
}

}  // namespace
}  // namespace convene::daemon
