// Bad names, directories and files get a precise error, and change nothing.

#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include <fstream>

#include "tests/library/fixture.hpp"

namespace convene::test {
namespace {

using Names = InTempDir;

TEST_F(Names, ThatAreNotPlainTextInsideTheDirectoryAreRefusedByEveryCall) {
  const std::vector<std::string> bad{"/",
                                     "a/b",
                                     "../up",
                                     ".",
                                     "..",
                                     ".hidden",
                                     "a\nb",
                                     "\x1b[2J",
                                     "del\x7f",
                                     "\xc2\x85",
                                     "\xff",
                                     "cut\xe2\x82",
                                     "\xc0\xaf",
                                     "\xed\xa0\x80",
                                     std::string("a\0b", 3),
                                     std::string(201, 'x')};
  for (const std::string& name : bad) {
    SCOPED_TRACE(printable(name));
    EXPECT_ERRC(invalid_argument, WaitGroup::create(name));
    EXPECT_ERRC(invalid_argument, Cond::open_or_create(name));
    EXPECT_ERRC(invalid_argument, Mutex::open(name, {.appear_timeout = forever}));
    EXPECT_ERRC(invalid_argument, status(name));
    EXPECT_THAT([&] { convene::remove(name); },
                testing::ThrowsMessage<Error>(testing::Not(testing::ContainsRegex("[\x1b\n\x7f]"))));
  }
  EXPECT_ERRC(invalid_argument, WaitGroup::open(""));
  EXPECT_ERRC(invalid_argument, WaitGroup::open_or_create(""));
  EXPECT_ERRC(invalid_argument, convene::remove(""));
  EXPECT_THAT(dir().files(), IsEmpty());
}

TEST_F(Names, AsPeopleTypeThemWork) {
  for (const std::string& name : std::vector<std::string>{"a", "nightly build #4", "-rf", "größe €😀", "a..b",
                                                          "$(x) *%s\\\"", std::string(200, 'x')}) {
    const auto group = WaitGroup::create(name, 2);
    EXPECT_EQ(WaitGroup::open(name).name(), name);
    EXPECT_THAT(list(), ElementsAre(testing::Field(&Status::name, name)));
  }
}

using Errors = InTempDir;

TEST_F(Errors, AreSystemErrorsThatNameTheObjectTheCauseAndTheCure) {
  try {
    WaitGroup::open("tpyo");
    FAIL();
  } catch (const std::system_error& error) {
    EXPECT_EQ(error.code(), Errc::not_found);
    EXPECT_STREQ(error.code().category().name(), "convene");
    EXPECT_EQ(error.code().message(), "not_found");
    EXPECT_THAT(error.what(),
                testing::AllOf(HasSubstr("tpyo"), HasSubstr(dir().path()), HasSubstr("create")));
  }
}

TEST_F(Errors, ANegativeLingerIsRefused) {
  EXPECT_ERRC(invalid_argument, WaitGroup::create("group", 0, {.linger = -1s}));
  EXPECT_THAT(dir().files(), IsEmpty());
}

TEST_F(Errors, AMovedFromHandleThrowsAndAssigningClosesTheOldObject) {
  auto first = WaitGroup::create("first", 1);
  auto second = WaitGroup::create("second", 2);
  second = std::move(first);
  // NOLINTNEXTLINE(bugprone-use-after-move,clang-analyzer-cplusplus.Move)
  EXPECT_ERRC(invalid_argument, first.add(1));
  EXPECT_EQ(second.status().count, 1);
  EXPECT_ERRC(not_found, WaitGroup::open("second"));
}

using Directories = InTempDir;

TEST_F(Directories, TheOptionComesBeforeTheEnvironmentAndANewOneIsPrivate) {
  const Options elsewhere{.directory = dir() / "sub"};
  EXPECT_ERRC(not_found, WaitGroup::open("group", elsewhere));
  EXPECT_TRUE(throws(Errc::not_found, [&] { list(elsewhere); }, {"no such directory"}));
  EXPECT_ERRC(not_found, collect_garbage(elsewhere));
  in_child([&] {
    ::umask(0);
    WaitGroup::open_or_create("group", 3, elsewhere);
  });
  EXPECT_EQ(fs::status(dir() / "sub").permissions(), fs::perms::owner_all);
  EXPECT_EQ(fs::status(dir() / "sub/group").permissions() & fs::perms::others_all, fs::perms::none);
  EXPECT_ERRC(not_found, WaitGroup::open("group"));
  EXPECT_EQ(status("group", elsewhere).count, 3);
}

TEST_F(Directories, OpenWaitsForTheDirectoryToo) {
  const Options later{.directory = dir() / "sub", .appear_timeout = forever};
  Child opener([&] { EXPECT_EQ(WaitGroup::open("group", later).status().count, 3); });
  EXPECT_FALSE(eventually([&] { return !opener.running(); }, 50ms));
  const auto group = WaitGroup::create("group", 3, later);
  EXPECT_EQ(opener.wait(), 0);
}

TEST_F(Directories, ARelativeOneStillWorksAfterChdirAndFork) {
  in_child([&] {
    fs::current_path(dir().path());
    const auto group = WaitGroup::create("group", 0, {.directory = "sub/"});
    fs::current_path("/");
    in_child([&] { group.start().done(); });
    group.spawn([] {});
    EXPECT_THAT(reported_by(group), IsEmpty());
  });
}

TEST_F(Directories, AFileInItsPlaceIsRefused) {
  write_file(dir() / "file", "text");
  EXPECT_ERRC(invalid_argument, WaitGroup::create("group", 0, {.directory = dir() / "file"}));
}

TEST_F(Directories, OneThatIsNotOnATmpfsIsRefused) {
  std::string disk = fs::current_path() / "convene-test-XXXXXX";
  struct statfs system {};
  ASSERT_EQ(::statfs(".", &system), 0);
  if (system.f_type == TMPFS_MAGIC) GTEST_SKIP() << "the working directory is on a tmpfs";
  ASSERT_NE(::mkdtemp(disk.data()), nullptr);
  EXPECT_TRUE(
      throws(Errc::invalid_argument, [&] { WaitGroup::create("a", 0, {.directory = disk}); }, {"tmpfs"}));
  EXPECT_TRUE(fs::is_empty(disk));
  fs::remove_all(disk);
}

class BadFiles : public InTempDir {
 protected:
  // The first pages of a real group's file, with its size.
  struct Image {
    std::string head;
    std::uintmax_t size;
  };

  [[nodiscard]] Image real_group() const {
    const auto group = WaitGroup::create("real", 3);
    std::string head(8192, '\0');
    std::ifstream(dir() / "real", std::ios::binary).read(head.data(), std::ssize(head));
    return {head, fs::file_size(dir() / "real")};
  }

  void plant(const Image& image) const {
    write_file(dir() / "bad", image.head);
    fs::resize_file(dir() / "bad", image.size);
  }

  // No call takes "bad" for an object, and none replaces or deletes it.
  void expect_refused(Errc code, std::string_view mention = "bad") const {
    struct stat before {};
    ASSERT_EQ(::lstat((dir() / "bad").c_str(), &before), 0);
    EXPECT_TRUE(throws(code, [] { WaitGroup::open("bad"); }, {"bad", mention}));
    EXPECT_TRUE(throws(code, [] { WaitGroup::open_or_create("bad"); }));
    EXPECT_TRUE(throws(code, [] { status("bad"); }));
    EXPECT_THROW(WaitGroup::create("bad"), Error);
    std::vector<UnusableFile> unusable;
    EXPECT_THAT(list({}, &unusable), IsEmpty());
    if (S_ISREG(before.st_mode)) {
      EXPECT_THAT(unusable, ElementsAre(FieldsAre("bad", code, HasSubstr("bad"))));
    }
    EXPECT_EQ(collect_garbage(), 0U);
    struct stat after {};
    ASSERT_EQ(::lstat((dir() / "bad").c_str(), &after), 0);
    EXPECT_EQ(after.st_ino, before.st_ino);
    EXPECT_EQ(after.st_size, before.st_size);
  }
};

TEST_F(BadFiles, AnEmptyOrForeignFileIsRefusedAndNeverDeleted) {
  for (const std::string& bytes :
       {std::string(), std::string("notes\n"), std::string(1 << 20, 'x'), std::string(1 << 20, '\0')}) {
    SCOPED_TRACE(bytes.size());
    write_file(dir() / "bad", bytes);
    expect_refused(Errc::corrupt);
    EXPECT_ERRC(corrupt, convene::remove("bad"));
    EXPECT_TRUE(read_file(dir() / "bad") == bytes);
  }
}

TEST_F(BadFiles, APipeADirectoryOrALinkIsRefusedWithoutBlockingOrFollowing) {
  const Options elsewhere{.directory = dir() / ".elsewhere"};
  const auto target = WaitGroup::create("target", 1, elsewhere);
  const fs::path bad = dir() / "bad";
  const std::vector<std::function<void()>> plants{
      [&] { ::mkfifo(bad.c_str(), 0600); }, [&] { fs::create_directory(bad); },
      [&] { fs::create_symlink(".elsewhere/target", bad); }, [&] { fs::create_symlink("nowhere", bad); }};
  for (const auto& plant_it : plants) {
    plant_it();
    expect_refused(Errc::corrupt);
    EXPECT_THROW(convene::remove("bad"), Error);
    EXPECT_TRUE(fs::remove(bad));
  }
  EXPECT_EQ(target.status().count, 1);
}

TEST_F(BadFiles, AShortSegmentIsCorrupt) {
  const Image real = real_group();
  for (const std::size_t size : {std::size_t{64}, std::size_t{1000}}) {
    plant({real.head, size});
    expect_refused(Errc::corrupt);
  }
}

// Every version of a segment starts with 8 bytes of magic, then 4 of format and 4 of ABI.
TEST_F(BadFiles, ANewerSegmentOrOneOfAnotherAbiIsIncompatible) {
  for (const auto& [offset, mention] : {std::pair{8U, "format"}, std::pair{12U, "ABI"}}) {
    Image image = real_group();
    image.head.at(offset) += 3;
    plant(image);
    expect_refused(Errc::incompatible, mention);
  }
}

TEST_F(BadFiles, AnUnchangedCopyOfASegmentIsNotRefused) {
  plant(real_group());
  EXPECT_ERRC(not_found, WaitGroup::open("bad")) << "nobody has it open, so it has expired";
}

}  // namespace
}  // namespace convene::test
