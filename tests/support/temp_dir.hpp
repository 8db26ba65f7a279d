#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace convene::test {

/// A new private directory on /dev/shm, which $CONVENE_DIR names while it lives. Deleted with its contents.
class TempDir {
 public:
  TempDir();
  TempDir(const TempDir&) = delete;
  TempDir& operator=(const TempDir&) = delete;
  ~TempDir();

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  [[nodiscard]] std::filesystem::path operator/(const std::filesystem::path& name) const {
    return path_ / name;
  }

  /// The sorted names in it, but for those with a leading dot, which are never objects.
  [[nodiscard]] std::vector<std::string> files() const;

 private:
  std::filesystem::path path_;
  std::optional<std::string> previous_;
};

/// Both throw if they cannot.
std::string read_file(const std::filesystem::path& path);
void write_file(const std::filesystem::path& path, const std::string& bytes);

}  // namespace convene::test
