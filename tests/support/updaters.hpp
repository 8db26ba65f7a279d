#pragma once

// Remote callers that keep updating one value, and keep their own books.

#include <gtest/gtest.h>

#include <convene/remote.hpp>
#include <future>
#include <numeric>
#include <thread>

#include "tests/support/sync.hpp"

namespace convene::test {

struct Tally {
  static constexpr std::size_t remotes = 3;
  static constexpr std::size_t local = remotes;

  void count(std::size_t who) { ++by.at(who), ++total; }

  std::array<long, remotes + 1> by;
  long total;
  long finished;
};

/// They update the Shared<Tally> named "tally", and one more caller waits for its last value.
class Updaters {
 public:
  explicit Updaters(const remote::Options& options) : tally_(remote::Shared<Tally>::open("tally", options)) {
    for (std::size_t who = 0; who < Tally::remotes; ++who)
      threads_.emplace_back([this, who](const std::stop_token& stop) { work(who, stop); });
    last_ = std::async(std::launch::async, [options] {
      remote::Options patient = options;
      patient.retry_for = patience;
      return remote::Shared<Tally>::open("tally", patient)
          .wait([](const Tally& now) { return now.finished != 0; }, 2 * patience);
    });
  }

  [[nodiscard]] bool make_progress() const {
    return eventually([this, before = updates_.load()] { return updates_ > before + 5; });
  }

  Tally finish_and_check() {
    threads_.clear();
    const Tally tally = tally_.update([](Tally& now) { now.finished = 1; });
    EXPECT_EQ(last_.get().total, tally.total);
    EXPECT_EQ(std::accumulate(tally.by.begin(), tally.by.end(), 0L), tally.total);
    for (std::size_t who = 0; who < Tally::remotes; ++who) {
      EXPECT_GE(tally.by.at(who), sure_.at(who));
      EXPECT_LE(tally.by.at(who), sure_.at(who) + unsure_.at(who));
    }
    return tally;
  }

 private:
  void work(std::size_t who, const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      try {
        tally_.update([who](Tally& now) { now.count(who); });
        ++sure_.at(who);
        ++updates_;
      } catch (const Error& error) {
        ASSERT_EQ(error.errc(), Errc::unavailable) << error.what();
        ++unsure_.at(who);
      }
    }
  }

  const remote::Shared<Tally> tally_;
  std::array<long, Tally::remotes> sure_{};
  std::array<long, Tally::remotes> unsure_{};
  std::atomic<long> updates_ = 0;
  std::future<Tally> last_;
  std::vector<std::jthread> threads_;
};

}  // namespace convene::test
