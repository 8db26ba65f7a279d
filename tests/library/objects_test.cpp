// What holds for objects of every kind: the factories, lifetimes and removal.

#include <sys/stat.h>

#include <memory>

#include "tests/library/fixture.hpp"

namespace convene::test {
namespace {

using AnyHandle = std::shared_ptr<detail::Handle>;
using Factory = AnyHandle (*)(std::string_view, const Options&);

struct Factories {
  Kind kind;
  Factory create;
  Factory open_or_create;
  Factory open;
  void (*use)(const detail::Handle&);

  friend std::ostream& operator<<(std::ostream& out, const Factories& f) { return out << to_string(f.kind); }
};

template <class Object, auto... first>
Factories factories(Kind kind, void (*use)(const detail::Handle&)) {
  return {kind,
          [](std::string_view name, const Options& options) -> AnyHandle {
            return std::make_shared<Object>(Object::create(name, first..., options));
          },
          [](std::string_view name, const Options& options) -> AnyHandle {
            return std::make_shared<Object>(Object::open_or_create(name, first..., options));
          },
          [](std::string_view name, const Options& options) -> AnyHandle {
            return std::make_shared<Object>(Object::open(name, options));
          },
          use};
}

std::vector<Factories> all_kinds() {
  using detail::Handle;
  return {factories<WaitGroup, 0>(Kind::wait_group,
                                  [](const Handle& h) { static_cast<const WaitGroup&>(h).add(); }),
          factories<Cond>(Kind::cond, [](const Handle& h) { static_cast<const Cond&>(h).signal(); }),
          factories<Mutex>(Kind::mutex,
                           [](const Handle& h) { const std::lock_guard lock(static_cast<const Mutex&>(h)); }),
          factories<Shared<int>, 0>(Kind::shared,
                                    [](const Handle& h) { ++*static_cast<const Shared<int>&>(h).lock(); })};
}

class EveryKind : public InTempDir, public testing::WithParamInterface<Factories> {
 protected:
  static AnyHandle create(const Options& options = {}) { return GetParam().create("object", options); }
  static AnyHandle open() { return GetParam().open("object", {}); }
  static AnyHandle open_or_create(const Options& options = {}) {
    return GetParam().open_or_create("object", options);
  }
};

INSTANTIATE_TEST_SUITE_P(Objects, EveryKind, testing::ValuesIn(all_kinds()));

TEST_P(EveryKind, OnlyCreatingMakesAnObjectAndOnlyOnce) {
  EXPECT_TRUE(throws(Errc::not_found, open, {"object"}));
  EXPECT_ERRC(not_found, status("object"));
  EXPECT_ERRC(not_found, convene::remove("object"));
  EXPECT_THAT(dir().files(), IsEmpty());
  const AnyHandle made = create();
  in_child([] {
    EXPECT_ERRC(already_exists, create());
    EXPECT_EQ(open()->name(), "object");
    EXPECT_EQ(open_or_create()->status().kind, GetParam().kind);
  });
  EXPECT_THAT(dir().files(), ElementsAre("object"));
}

TEST_P(EveryKind, ForkedProcessesPickDifferentNames) {
  const AnyHandle first = GetParam().create("", {});
  auto makers = children(4, [](int) { GetParam().create("", {.linger = forever}); });
  expect_success(makers);
  EXPECT_EQ(list().size(), 5U);
  EXPECT_EQ(status(first->name()).kind, GetParam().kind);
}

TEST_P(EveryKind, TheLingerIsTheCreatorsAndDefaultsByCallAndKind) {
  EXPECT_EQ(create()->status().linger, 0s);
  EXPECT_ERRC(not_found, open());
  const std::chrono::nanoseconds usual = GetParam().kind == Kind::wait_group ? 24h : forever;
  in_child([] { open_or_create(); });
  EXPECT_EQ(open_or_create({.linger = 0s})->status().linger, usual);
  EXPECT_EQ(collect_garbage(), 0U);
  EXPECT_EQ(open()->status().linger, usual);
}

TEST_P(EveryKind, AnotherKindIsRefusedByName) {
  const AnyHandle made = create();
  for (const Factories& other : all_kinds()) {
    if (other.kind == GetParam().kind) continue;
    const auto open_other = [&] { other.open("object", {}); };
    EXPECT_TRUE(throws(Errc::wrong_kind, open_other, {"object", to_string(GetParam().kind)}));
    EXPECT_ERRC(wrong_kind, other.open_or_create("object", {}));
    EXPECT_ERRC(already_exists, other.create("object", {}));
  }
  GetParam().use(*made);
}

TEST_P(EveryKind, AnExpiredNameIsFreeForAnyKind) {
  for (const Factories& other : all_kinds()) {
    keeping([] { return create(); }).kill();
    EXPECT_EQ(other.create("object", {})->status().kind, other.kind);
  }
}

TEST_P(EveryKind, VisitorsThatExitOrAreKilledDoNotEndIt) {
  const Child creator = keeping([] { return create(); });
  in_child([] { GetParam().use(*open()); });
  keeping(open).kill();
  creator.stop();
  EXPECT_EQ(collect_garbage(), 0U);
  GetParam().use(*open());
}

TEST_P(EveryKind, ItOutlivesItsCreatorWhileAnybodyHasItOpen) {
  Child creator = keeping([] { return create(); });
  Child user = keeping(open);
  creator.kill();
  EXPECT_ERRC(already_exists, create());
  user.kill();
  EXPECT_ERRC(not_found, open());
  EXPECT_THAT(list(), IsEmpty());
}

TEST_P(EveryKind, AForkedChildKeepsItOpen) {
  AnyHandle made = create();
  const Handshake dropped;
  Child heir([&] {
    dropped.wait();
    GetParam().use(*made);
    made.reset();
  });
  made.reset();
  EXPECT_ERRC(already_exists, create());
  dropped.post();
  EXPECT_EQ(heir.wait(), 0);
  EXPECT_ERRC(not_found, open());
}

TEST_P(EveryKind, OldHandlesOfARemovedObjectLeaveItsSuccessorAlone) {
  AnyHandle old = create();
  GetParam().use(*old);
  in_child([] { convene::remove("object"); });
  EXPECT_THAT(dir().files(), IsEmpty());
  const AnyHandle successor = create();
  EXPECT_ERRC(removed, GetParam().use(*old));
  EXPECT_ERRC(removed, old->status());
  old.reset();
  EXPECT_EQ(open()->status().count, 0);
}

TEST_P(EveryKind, AnIdleObjectTakesAtMostEightKibibytes) {
  const AnyHandle made = create();
  GetParam().use(*made);
  struct stat file {};
  ASSERT_EQ(::stat((dir() / "object").c_str(), &file), 0);
  // A Shared holds its value as well.
  EXPECT_LE(file.st_blocks * 512, GetParam().kind == Kind::shared ? 16384 : 8192);
}

using Lifetimes = InTempDir;

TEST_F(Lifetimes, CreateStartsCleanAfterARunThatWasKilled) {
  for (int run = 0; run < 50; ++run) {
    keeping([] { return WaitGroup::create("run", 3).claim("worker"); }).kill();
    const Status fresh = WaitGroup::create("run").status();
    ASSERT_EQ(fresh.count, 0);
    ASSERT_EQ(fresh.failure_count, 0);
  }
}

TEST_F(Lifetimes, TheLingerCountsFromTheLastUsersEndAndLookingDoesNotProlongIt) {
  steady_clock::time_point closed;
  {
    const auto group = WaitGroup::create("group", 0, {.linger = 100ms});
    std::this_thread::sleep_for(150ms);
    closed = steady_clock::now();
  }
  ASSERT_TRUE(eventually([] { return list().empty(); }));
  EXPECT_GE(steady_clock::now() - closed, 100ms);
  EXPECT_ERRC(not_found, WaitGroup::open("group"));
}

TEST_F(Lifetimes, AfterACrashTheLingerCountsFromWhenSomebodyNotices) {
  keeping([] { return WaitGroup::create("group", 7, {.linger = 100ms}); }).kill();
  std::this_thread::sleep_for(150ms);
  const auto noticed = steady_clock::now();
  ASSERT_TRUE(eventually([] { return collect_garbage() == 1; }));
  EXPECT_GE(steady_clock::now() - noticed, 100ms);
}

TEST_F(Lifetimes, AnExpiredObjectIsMissingThoughNobodySweptIt) {
  WaitGroup::create("group", 7, {.linger = 20ms});
  std::this_thread::sleep_for(50ms);
  EXPECT_EQ(WaitGroup::open_or_create("group", 1).status().count, 1);
}

TEST_F(Lifetimes, ALingeringGroupKeepsItsCountAndTheDeathOfItsLastUser) {
  Child worker = keeping([] { return WaitGroup::open_or_create("group", 3).claim("last"); });
  worker.kill();
  const auto group = WaitGroup::open("group");
  EXPECT_THAT(reported_by(group), ElementsAre(lost(worker.pid(), "last")));
  EXPECT_EQ(group.status().count, 2);
}

TEST_F(Lifetimes, RacingCreatorsAllJoinOneObject) {
  const Handshake go;
  auto racers = children(8, [&](int) {
    go.wait();
    for (int i = 0; i < 100; ++i) WaitGroup::open_or_create(std::to_string(i), 100).done();
  });
  go.post(8);
  expect_success(racers);
  const std::vector<Status> all = list();
  EXPECT_EQ(all.size(), 100U);
  EXPECT_THAT(all, testing::Each(testing::Field(&Status::count, 92)));
  EXPECT_TRUE(std::ranges::is_sorted(all, {}, &Status::name));
}

TEST_F(Lifetimes, ExpiryRacingWithOpenersNeverSplitsAName) {
  auto racers = children(4, [](int racer) {
    for (int i = 0; i < 500; ++i) {
      if (racer == 0) collect_garbage();
      const auto group = WaitGroup::open_or_create("group", 0, {.linger = 0s});
      group.add(1);
      ASSERT_GE(WaitGroup::open("group").status().count, 1);
      group.done();
    }
  });
  expect_success(racers);
}

TEST_F(Lifetimes, TheSpaceOfTenThousandKilledCreatorsComesBack) {
  const auto live = WaitGroup::create("live", 5);
  const int creators = address_sanitizer ? 500 : 10'000;  // There a fork costs many times more.
  for (int i = 1; i <= creators; ++i) {
    Child creator([] {
      const auto group = WaitGroup::create("", 1);
      die();
    });
    ASSERT_EQ(creator.wait(), killed);
    if (i % 500 != 0) continue;
    ASSERT_TRUE(eventually([&] {
      collect_garbage();
      return dir().files().size() == 1;
    }));
  }
  EXPECT_EQ(WaitGroup::open("live").status().count, 5);
}

// Ends a group, a Cond, a Mutex and a Shared under a blocked waiter each.
void expect_waiters_hear(const std::function<void(const std::string&)>& end) {
  const auto group = WaitGroup::create("group", 1);
  const auto cond = Cond::create("cond");
  const auto mutex = Mutex::create("mutex");
  const auto value = Shared<int>::create("value");
  const Child locker = keeping([&] { return std::pair(std::unique_lock(mutex), value.lock()); });
  std::vector<Child> waiters;
  waiters.push_back(blocked(group, [&] { EXPECT_ERRC(removed, group.wait()); }));
  waiters.push_back(blocked(mutex, [&] { EXPECT_ERRC(removed, mutex.lock()); }));
  waiters.push_back(blocked(value, [&] { EXPECT_ERRC(removed, value.lock()); }));
  waiters.push_back(blocked(cond, [&] {
    std::mutex local;
    std::unique_lock lock(local);
    EXPECT_ERRC(removed, cond.wait(lock));
    EXPECT_TRUE(lock.owns_lock());
  }));
  for (const char* name : {"group", "cond", "mutex", "value"}) end(name);
  expect_success(waiters);
}

using Removal = InTempDir;

TEST_F(Removal, EndsBlockedWaitersOfEveryKind) {
  expect_waiters_hear([](const std::string& name) { convene::remove(name); });
}

TEST_F(Removal, OfTheFileBehindTheirBacksEndsThemWithinTwoSeconds) {
  const auto delete_file = [&](const std::string& name) { fs::remove(dir() / name); };
  EXPECT_TRUE(can_take_under(2s, [&] { expect_waiters_hear(delete_file); }));
}

TEST_F(Removal, OfTheFileNeverLeadsOldHandlesToANewObjectOfThatName) {
  std::optional old = WaitGroup::create("group", 1);
  Child waiter = blocked(*old, [&] { EXPECT_ERRC(removed, old->wait()); });
  fs::remove(dir() / "group");
  const auto successor = WaitGroup::create("group", 5);
  in_child([&] { EXPECT_ERRC(removed, old->start("stray")); });
  EXPECT_EQ(waiter.wait(), 0);
  // `add` makes no system call, so it can only know once something else in its process has looked.
  EXPECT_ERRC(removed, old->wait());
  EXPECT_ERRC(removed, old->add(1));
  old.reset();
  EXPECT_EQ(WaitGroup::open("group").status().count, 5);
  EXPECT_FALSE(successor.failed());
}

TEST_F(Removal, LetsTasksAndGuardsBeDestroyed) {
  {
    const Task task = WaitGroup::create("group").start("running");
    const auto guard = Shared<int>::create("value").lock();
    convene::remove("group");
    convene::remove("value");
  }
  EXPECT_THAT(dir().files(), IsEmpty());
}

}  // namespace
}  // namespace convene::test
