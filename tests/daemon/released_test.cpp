// What every released daemon stored must be honoured by all later ones. Add fixtures; never rewrite one.

#include <boost/algorithm/hex.hpp>
#include <sstream>

#include "tests/daemon/fixture.hpp"
#include "tests/etcd/cluster.hpp"

namespace convene::test {
namespace {

std::string format1(const std::string& name) { return read_file(FIXTURES_PATH "/format1/" + name); }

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

// The fixtures are the parts of the files that were not holes.
TEST(DaemonFormatOne, TheReceiptsFileIsHonoured) {
  const TempDir directory;
  write_file(directory / "g", format1("group"));
  std::filesystem::resize_file(directory / "g", 512 + 65'535 * 640);
  std::string receipts = format1("receipts_header");
  receipts.resize(64 << 10);
  receipts += format1("receipts_records");
  receipts.resize(128 << 10);
  write_file(directory / ".convened.receipts", receipts);
  expect_first_answers(Daemon(directory.path()), "16977378973913547965/1/2/g", "c-3dbaa282f1d46091");
}

// Each line of the fixture is a key, and its value in hexadecimal.
TEST(DaemonFormatOne, TheRecordsInEtcdAreHonoured) {
  const Cluster cluster({.members = {{}}});
  std::istringstream lines(format1("etcd_keys"));
  for (std::string line; std::getline(lines, line);) {
    std::string key;
    std::string value;
    std::istringstream(line) >> key >> value;
    cluster.put(key, boost::algorithm::unhex(value));
  }
  expect_first_answers(EtcdDaemon(cluster.endpoints()).daemon, "etcd/5ea3a2d5bf33970f/g",
                       "c-88f5253bfdc54d88");
}

}  // namespace
}  // namespace convene::test
