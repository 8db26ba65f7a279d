#include "daemon/shm/receipt_log.hpp"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include <convene/error.hpp>
#include <fstream>

#include "tests/support/temp_dir.hpp"

namespace convene::daemon {
namespace {

class ReceiptLogFile : public testing::Test {
 protected:
  ReceiptLogFile() { reopen(); }

  void reopen(std::size_t capacity = 256 << 10) {
    log.reset();
    log.emplace(open(path.c_str(), O_RDWR | O_CREAT, 0600), path, capacity);
  }
  static ReceiptLog::Key key(int number) { return ReceiptLog::key_of("g", std::to_string(number)); }
  void write(int number, const std::string& answer = {}) {
    log->draft(key(number), "g", {.answer = answer});
    log->commit();
  }
  std::string read(int number) {
    const std::optional<Receipt> receipt = log->find(key(number));
    return receipt ? std::string(receipt->answer) : "none";
  }
  void tick(int times) {
    while (times-- > 0) log->tick();
  }

  test::TempDir directory;
  std::string path = directory / ".receipts";
  std::optional<ReceiptLog> log;
};

TEST_F(ReceiptLogFile, AReceiptLastsAMinuteAndItsSpareTicksAndTheLatestCounts) {
  write(1, "old");
  write(2, "other");
  tick(30);
  write(1, "new");
  reopen();
  tick(30 + ReceiptLog::spare_ticks);
  EXPECT_EQ(read(2), "other");
  tick(5);
  EXPECT_EQ(read(2), "none");
  EXPECT_EQ(read(1), "new");
}

TEST_F(ReceiptLogFile, ADraftIsInDoubtUntilItIsCommittedOrDiscarded) {
  for (const bool committed : {false, true}) {
    log->draft(key(1), "g", {.object = 7, .version = 9, .answer = "answer"});
    reopen();
    EXPECT_EQ(read(1), "none");
    EXPECT_EQ(log->in_doubt().value().name, "g");
    EXPECT_EQ(log->in_doubt().value().receipt.version, 9U);
    committed ? log->commit() : log->discard();
    reopen();
    EXPECT_FALSE(log->in_doubt());
    EXPECT_EQ(read(1), committed ? "answer" : "none");
  }
}

TEST_F(ReceiptLogFile, TheRingWrapsAndReturnsItsMemory) {
  const auto answer = [](int number) {
    return std::string(static_cast<std::size_t>(number % 1999), static_cast<char>(number));
  };
  for (int number = 0; number < 3000; ++number) {
    write(number, answer(number));
    log->tick();
    if (number % 97 == 0) reopen();
    if (number >= 60) {
      ASSERT_EQ(read(number - 60), answer(number - 60));
    }
  }
  tick(100);
  struct stat file {};
  stat(path.c_str(), &file);
  EXPECT_LE(file.st_blocks * 512, 128 << 10);
}

TEST_F(ReceiptLogFile, AFullRingRefusesAllButTheEndsOfTasksAndForgetsNothingEarly) {
  const std::string answer(1000, 'x');
  int written = 0;
  try {
    for (; written < 1000; ++written) write(written, answer);
    FAIL() << "it never filled";
  } catch (const Error& error) {
    EXPECT_EQ(error.errc(), Errc::limit_reached);
  }
  log->draft(key(-1), "g", {.answer = answer}, ReceiptLog::Urgency::ends_work);
  log->commit();
  EXPECT_EQ(read(0), answer);
  tick(100);
  write(written, answer);
}

TEST_F(ReceiptLogFile, OneGroupRemembersAMillionRequestIds) {
  struct statfs system {};
  statfs(path.c_str(), &system);
  if (system.f_bavail * 4096 < 256 << 20) GTEST_SKIP() << "needs room on /dev/shm";
  reopen(ReceiptLog::default_capacity);
  for (int number = 0; number < 1'000'000; ++number) write(number, "12345678");
  EXPECT_EQ(read(0), "12345678");
}

TEST_F(ReceiptLogFile, ANewerFormatIsRefusedAndLeftAlone) {
  write(1, "answer");
  std::fstream(path).seekp(8).put(2);
  EXPECT_THROW(reopen(), Error);
  std::fstream(path).seekp(8).put(1);
  reopen();
  EXPECT_EQ(read(1), "answer");
}

}  // namespace
}  // namespace convene::daemon
