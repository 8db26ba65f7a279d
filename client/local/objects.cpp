#include <algorithm>
#include <convene/objects.hpp>

#include "client/local/children.hpp"
#include "shm/objects/lifetime.hpp"
#include "shm/owner/seat_index.hpp"

namespace convene {
namespace {

constexpr auto as_visitor = shm::Object::Role::visitor;

// Passes over files that are not ours to use, and objects that end meanwhile. If all are closed to us, an
// empty result would mislead, so that is an error.
template <class Visit>
void for_each_name(const shm::Directory& directory, Visit visit,
                   std::vector<UnusableFile>* unusable = nullptr) {
  if (!directory.exists() && !directory.is_default()) {
    shm::throw_error(Errc::not_found, directory.path(),
                     "there is no such directory; check its path, or create an object in it first");
  }
  std::vector<std::string> names = directory.names();
  std::ranges::sort(names);
  std::size_t denied = 0;
  for (const std::string& name : names) {
    try {
      visit(name);
    } catch (const Error& error) {
      if (error.errc() == Errc::permission_denied && ++denied == names.size()) throw;
      if (error.errc() == Errc::limit_reached || error.errc() == Errc::unavailable) throw;
      if (unusable != nullptr && error.errc() != Errc::not_found && error.errc() != Errc::removed)
        unusable->push_back({name, error.errc(), error.what()});
    }
  }
}

Status look_at(const shm::Directory& directory, std::string_view name) {
  const auto object = shm::open(directory, name, as_visitor);
  object->recover(shm::Search::everyone);
  return object->status();
}

}  // namespace

void remove(std::string_view name, const Options& options) {
  shm::remove(*shm::open(shm::Directory::find(options.directory), name, as_visitor));
}

Status status(std::string_view name, const Options& options) {
  return look_at(shm::Directory::find(options.directory), name);
}

std::vector<Status> list(const Options& options, std::vector<UnusableFile>* unusable) {
  const auto directory = shm::Directory::find(options.directory);
  std::vector<Status> all;
  for_each_name(
      directory, [&](const std::string& name) { all.push_back(look_at(directory, name)); }, unusable);
  return all;
}

std::size_t collect_garbage(const Options& options) {
  const auto directory = shm::Directory::find(options.directory);
  std::size_t deleted = 0;
  for_each_name(directory, [&](const std::string& name) {
    deleted += shm::maintain(directory, name).deleted ? 1U : 0U;
  });
  shm::prune_index(directory.path());
  directory.delete_abandoned_files();
  return deleted;
}

namespace detail {

Handle& Handle::operator=(Handle&& other) noexcept {
  if (this != &other) {
    const Handle old(std::exchange(object_, std::move(other.object_)));
  }
  return *this;
}

Handle::~Handle() {
  if (!object_) return;
  reap_children(*object_);
  // Waits for threads of `go` that are just ending, so that the last handle is also the last user.
  const shm::ForkGuard guard;
  object_.reset();
}

const std::string& Handle::name() const { return object()->name(); }

Status Handle::status() const {
  object()->check_not_removed();
  object_->recover(shm::Search::everyone);
  reap_children(*object_);
  return object_->status();
}

void Handle::throw_moved_from() {
  throw Error(Errc::invalid_argument, "this handle was moved from; use the one that it was moved to");
}

}  // namespace detail
}  // namespace convene
