#pragma once

#include <convene/error.hpp>
#include <convene/options.hpp>
#include <convene/status.hpp>
#include <cstddef>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace convene {

/// Ends an object of any kind at once. Blocked waiters and later calls on old handles get `removed`.
/// If the caller dies inside, the object is either untouched or ended.
CONVENE_API void remove(std::string_view name, const Options& options = {});

/// Looks at an object of any kind, after recovering from its dead. Looking does not prolong its life.
CONVENE_API Status status(std::string_view name, const Options& options = {});

/// A file in the directory that this program cannot use as an object.
struct UnusableFile {
  std::string name{};
  Errc error = Errc::corrupt;  ///< Such as `corrupt`, `incompatible` or `permission_denied`.
  std::string message{};       ///< As from `Error::what`.
};

/// The status of every living object, sorted by name. Other files go to `unusable`, if that is given.
/// A directory that was named and does not exist is `not_found`.
CONVENE_API std::vector<Status> list(const Options& options = {},
                                     std::vector<UnusableFile>* unusable = nullptr);

/// Deletes the files of expired objects, as the daemon does by itself. Returns how many.
CONVENE_API std::size_t collect_garbage(const Options& options = {});

namespace shm {
class Object;
}

namespace detail {

struct Access;

/// What the handles of all kinds have in common.
class CONVENE_API Handle {
 public:
  Handle(Handle&&) noexcept = default;
  Handle& operator=(Handle&& other) noexcept;
  Handle(const Handle&) = delete;
  Handle& operator=(const Handle&) = delete;

  [[nodiscard]] const std::string& name() const;

  /// Who holds and who waits, after recovering from the dead.
  [[nodiscard]] Status status() const;

 protected:
  explicit Handle(std::shared_ptr<shm::Object> object) : object_(std::move(object)) {}
  ~Handle();

  [[nodiscard]] const std::shared_ptr<shm::Object>& object() const {
    if (!object_) throw_moved_from();
    return object_;
  }

 private:
  friend struct Access;
  [[noreturn]] static void throw_moved_from();

  std::shared_ptr<shm::Object> object_;
};

}  // namespace detail
}  // namespace convene
