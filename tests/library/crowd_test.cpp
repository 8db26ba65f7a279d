// A crowd's seats are probed through the directory's index, which must change nothing but the time.

#include <fcntl.h>
#include <unistd.h>

#include "tests/library/fixture.hpp"

namespace convene::test {
namespace {

class Crowd : public InTempDir {
 protected:
  static constexpr int size = 300;

  Crowd() {
    for (int i = 0; i < size; ++i) holders.push_back(keeping([&] { return group->start(); }));
  }

  [[nodiscard]] std::vector<fs::path> index_files() const {
    std::vector<fs::path> found;
    for (const auto& entry : fs::directory_iterator(dir().path())) {
      if (entry.path().filename().string().starts_with(".seats.")) found.push_back(entry.path());
    }
    return found;
  }

  // Kills one who came before there was a crowd, and one who came last.
  void expect_exactly_the_killed_to_be_lost() {
    const std::array pids{holders.front().pid(), holders.back().pid()};
    holders.front().kill();
    holders.back().kill();
    EXPECT_THAT(group->clear_failures(), UnorderedElementsAre(lost(pids[0], ""), lost(pids[1], "")));
    EXPECT_EQ(group->status().holders.size(), size - 2U);
  }

  std::optional<WaitGroup> group = WaitGroup::create("crowd");
  std::vector<Child> holders;
};

TEST_F(Crowd, ADeathIsFoundAtOnceAndAStoppedHolderIsSpared) {
  ASSERT_THAT(index_files(), testing::Not(IsEmpty()));
  holders[size - 2].stop();
  expect_exactly_the_killed_to_be_lost();
}

TEST_F(Crowd, AnIndexThatIsDeletedOrReplacedMisleadsNobody) {
  for (bool replace = false; const fs::path& file : index_files()) {
    fs::remove(file);
    if (std::exchange(replace, !replace)) fs::create_directory(file);
  }
  holders.push_back(keeping([&] { return group->start(); }));
  holders.back().kill();
  holders.pop_back();
  EXPECT_EQ(group->clear_failures().size(), 1U);
  expect_exactly_the_killed_to_be_lost();
}

TEST_F(Crowd, AnotherProgramsLockOnTheIndexKeepsNobodyAlive) {
  std::vector<int> descriptors;
  for (const fs::path& file : index_files()) {
    struct flock whole {};
    whole.l_type = F_RDLCK;
    must(::fcntl(descriptors.emplace_back(::open(file.c_str(), O_RDONLY)), F_OFD_SETLK, &whole));
  }
  expect_exactly_the_killed_to_be_lost();
  for (const int descriptor : descriptors) ::close(descriptor);
}

TEST_F(Crowd, NeitherAChildNorAnExecKeepsAHolderAlive) {
  const Handshake forked;
  Child holder([&] {
    const Task task = group->start("parent");
    if (::fork() == 0) {
      forked.post();
      hang();
    }
    exec({"sleep", "100"});
  });
  forked.wait();
  EXPECT_TRUE(eventually([&] { return group->status().failure_count == 1; }));
  EXPECT_THAT(group->clear_failures(), ElementsAre(lost(holder.pid(), "parent")));
}

TEST_F(Crowd, TheIndexGoesWithTheLastUser) {
  holders.clear();
  group.reset();
  EXPECT_TRUE(fs::is_empty(dir().path()));
}

TEST_F(Crowd, GarbageCollectionDeletesTheIndexOnceNobodyIsInIt) {
  const std::size_t files = index_files().size();
  collect_garbage();
  EXPECT_EQ(index_files().size(), files);
  holders.clear();
  collect_garbage();
  EXPECT_THAT(index_files(), IsEmpty());
}

}  // namespace
}  // namespace convene::test
