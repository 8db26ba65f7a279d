// What every released daemon stored must be honoured by all later ones. Add fixtures; never rewrite one.

#include <boost/algorithm/hex.hpp>
#include <sstream>

#include "tests/daemon/fixture.hpp"
#include "tests/etcd/cluster.hpp"

namespace convene::test {
namespace {

std::string fixture(const std::string& name) { return read_file(FIXTURES_PATH "/" + name); }

// Version 0.1 was sent these calls, with one more Add of 7 before the second Create, and was then killed.
// Each has to get its first answer again, and change nothing.
void expect_first_answers(const Daemon& daemon, const std::string& lease, const std::string& picked) {
  Client client(daemon.address());
  const std::string for_ever = " linger { seconds: 9000000000 } ";
  EXPECT_VERDICT("OK", client.create("name: 'g' count: 5 request_id: 'create'" + for_ever));
  EXPECT_EQ(client.done("name: 'g' request_id: 'done'")->count(), 4);
  EXPECT_EQ(client.claim("name: 'g' label: 'worker' ttl { seconds: 600 } request_id: 'claim'")->lease(),
            lease);
  EXPECT_VERDICT("OK", client.finish(field("lease", lease) + "error: 'broke'"));
  EXPECT_THAT(client.wait("name: 'g' fail_fast: true request_id: 'failed'").status.error_message(),
              HasSubstr("broke"));
  EXPECT_EQ(client.clear("name: 'g' request_id: 'clear'")->failures().at(0).label(), "worker");
  // This one had timed out, and now learns of the zero that the next call made.
  EXPECT_VERDICT("OK", client.wait("name: 'g' timeout {} request_id: 'pending'"));
  EXPECT_VERDICT("OK", client.add("name: 'g' delta: -3 request_id: 'add'"));
  EXPECT_VERDICT("OK", client.wait("name: 'g' timeout {} request_id: 'released'"));
  EXPECT_EQ(client.create("request_id: 'picked'" + for_ever)->name(), picked);
  EXPECT_VERDICT("OK", client.remove(field("name", picked) + "request_id: 'remove'"));

  EXPECT_VERDICT("invalid_argument", client.add("name: 'g' delta: 1 request_id: 'add'"));
  EXPECT_EQ(client.list("")->objects_size(), 1);
  EXPECT_EQ(client.done("name: 'g'")->count(), 6);
}

// Version 0.2.1 was sent these calls, and the others that the comments name, and was then killed.
void expect_second_format_to_go_on(const Daemon& daemon, const std::string& task, const std::string& permit,
                                   std::uint64_t token, const std::string& member) {
  Client client(daemon.address());
  const std::string for_ever = " linger { seconds: 9000000000 } ";
  const std::string ttl = " ttl { seconds: 600 } ";
  EXPECT_VERDICT("OK",
                 client.create("name: 'g' members: ['a', 'b'] limit: 2 request_id: 'create'" + for_ever));
  EXPECT_EQ(client.expect("name: 'g' label: 'c' request_id: 'expect'")->count(), 3);
  // "a" was claimed, and failed.
  EXPECT_EQ(client.claim("name: 'g' label: 'b' request_id: 'b'" + ttl)->lease(), task);
  EXPECT_VERDICT("OK", client.create_semaphore("name: 's' slots: 2 request_id: 'create'" + for_ever));
  const std::string first_permit = client.acquire("name: 's' request_id: 'first'" + ttl)->lease();
  const auto second = client.acquire("name: 's' request_id: 'second'" + ttl);
  EXPECT_EQ(second->lease(), permit);
  EXPECT_EQ(second->slot(), 1);
  EXPECT_EQ(second->token(), token);
  EXPECT_VERDICT("OK",
                 client.create_barrier("name: 'p' members: ['x', 'y'] request_id: 'create'" + for_ever));
  const std::string first_member = client.join("name: 'p' label: 'x' request_id: 'x'" + ttl)->lease();
  EXPECT_EQ(client.join("name: 'p' label: 'y' request_id: 'y'" + ttl)->lease(), member);
  // Both arrived in phase 0, and "x" in phase 1.

  EXPECT_VERDICT("OK", client.create("name: 'g' members: ['b', 'a'] limit: 2 exist_ok: true"));
  EXPECT_VERDICT("OK", client.finish(field("lease", task)));
  EXPECT_VERDICT("OK", client.finish(field("lease", client.claim("name: 'g' label: 'c'")->lease())));
  const auto failures = client.clear("name: 'g'")->failures();
  ASSERT_EQ(failures.size(), 1);
  EXPECT_EQ(failures[0].reason(), "broke");
  EXPECT_VERDICT("OK", client.wait("name: 'g'"));

  EXPECT_VERDICT("timeout", client.acquire("name: 's' timeout {}"));
  EXPECT_VERDICT("OK", client.finish(field("lease", first_permit)));
  const auto third = client.acquire("name: 's'");
  EXPECT_EQ(third->slot(), 0);
  EXPECT_GT(third->token(), token);

  EXPECT_THAT(client.get("name: 'p'")->missing(), testing::ElementsAre("y"));
  EXPECT_VERDICT("OK", client.arrive(field("lease", member) + "phase: 1"));
  for (const std::string& lease : {first_member, member})
    EXPECT_VERDICT("OK", client.drop(field("lease", lease)));
  EXPECT_VERDICT("OK", client.create_barrier("name: 'p' members: ['x', 'y'] exist_ok: true"));
  EXPECT_EQ(client.get("name: 'p'")->unclaimed(), 2);
}

// The fixtures are the parts of the files that were not holes.
void restore_segment(const std::filesystem::path& path, const std::string& fixture_name) {
  write_file(path, fixture(fixture_name));
  std::filesystem::resize_file(path, 512 + 65'535 * 640);
}

void restore_receipts(const TempDir& directory, const std::string& format) {
  std::string receipts = fixture(format + "/receipts_header");
  receipts.resize(64 << 10);
  receipts += fixture(format + "/receipts_records");
  receipts.resize(128 << 10);
  write_file(directory / ".convened.receipts", receipts);
}

// Each line of the fixture is a key, and its value in hexadecimal.
void restore_keys(const Cluster& cluster, const std::string& format) {
  std::istringstream lines(fixture(format + "/etcd_keys"));
  for (std::string line; std::getline(lines, line);) {
    std::string key;
    std::string value;
    std::istringstream(line) >> key >> value;
    cluster.put(key, boost::algorithm::unhex(value));
  }
}

TEST(DaemonFormatOne, TheReceiptsFileIsHonoured) {
  const TempDir directory;
  restore_segment(directory / "g", "format1/group");
  restore_receipts(directory, "format1");
  expect_first_answers(Daemon(directory.path()), "16977378973913547965/1/2/g", "c-3dbaa282f1d46091");
}

TEST(DaemonFormatOne, TheRecordsInEtcdAreHonoured) {
  const Cluster cluster({.members = {{}}});
  restore_keys(cluster, "format1");
  expect_first_answers(EtcdDaemon(cluster.endpoints()).daemon, "etcd/5ea3a2d5bf33970f/g",
                       "c-88f5253bfdc54d88");
}

TEST(DaemonFormatTwo, TheReceiptsFileIsHonoured) {
  const TempDir directory;
  restore_segment(directory / "g", "format2/group");
  restore_segment(directory / "s", "format2/semaphore");
  std::filesystem::resize_file(directory / "s", 40 << 20);
  restore_segment(directory / "p", "format2/barrier");
  restore_receipts(directory, "format2");
  expect_second_format_to_go_on(Daemon(directory.path()), "5735797808131765889/5/7/g",
                                "13072633117807919691/2/2/s", 2, "12970741940830813159/4/4/p");
}

TEST(DaemonFormatTwo, TheRecordsInEtcdAreHonoured) {
  const Cluster cluster({.members = {{}}});
  restore_keys(cluster, "format2");
  expect_second_format_to_go_on(EtcdDaemon(cluster.endpoints()).daemon, "etcd/30a3a2d77ee54018/g",
                                "etcd/30a3a2d77ee54020/s", 1024, "etcd/30a3a2d77ee54028/p");
}

}  // namespace
}  // namespace convene::test
