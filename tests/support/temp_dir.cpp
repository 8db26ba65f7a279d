#include "tests/support/temp_dir.hpp"

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <fstream>
#include <sstream>
#include <system_error>

namespace convene::test {

// NOLINTBEGIN(concurrency-mt-unsafe): a test makes its directory before it starts threads.
TempDir::TempDir() {
  std::string pattern = "/dev/shm/convene-test-XXXXXX";
  if (::mkdtemp(pattern.data()) == nullptr) throw std::system_error(errno, std::generic_category(), pattern);
  path_ = pattern;
  if (const char* previous = std::getenv("CONVENE_DIR")) previous_ = previous;
  ::setenv("CONVENE_DIR", path_.c_str(), 1);
}

TempDir::~TempDir() {
  if (previous_) {
    ::setenv("CONVENE_DIR", previous_->c_str(), 1);
  } else {
    ::unsetenv("CONVENE_DIR");
  }
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}
// NOLINTEND(concurrency-mt-unsafe)

std::vector<std::string> TempDir::files() const {
  std::vector<std::string> names;
  for (const auto& entry : std::filesystem::directory_iterator(path_)) {
    std::string name = entry.path().filename();
    if (!name.starts_with('.')) names.push_back(std::move(name));
  }
  std::sort(names.begin(), names.end());
  return names;
}

std::string read_file(const std::filesystem::path& path) {
  const std::ifstream file(path, std::ios::binary);
  if (!file) throw std::system_error(errno, std::generic_category(), "read " + path.string());
  std::ostringstream bytes;
  bytes << file.rdbuf();
  return bytes.str();
}

void write_file(const std::filesystem::path& path, const std::string& bytes) {
  std::ofstream file(path, std::ios::binary);
  file << bytes << std::flush;
  if (!file) throw std::system_error(errno, std::generic_category(), "write " + path.string());
}

}  // namespace convene::test
